"""Download one file over HTTP, retrying when the server is busy or limits the rate."""

import math
from http import HTTPStatus
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from evalkit._support.errors import InputError
from evalkit._support.events import listener

_TIMEOUT_S = 30
_RETRIES = 5
_BACKOFF_S = 0.5  # with no `Retry-After`, the waits are 0, 1, 2, 4 and 8 s
_LONGEST_WAIT_S = 120
_CHUNK_BYTES = 2**20
_TRANSIENT_STATUSES = (
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
_MIRROR_ADVICE = (
    "run `evalkit fetch` elsewhere and set EVALKIT_DATA_MIRROR to a copy of the folder that it "
    "names."
)


class _AnnouncedRetry(Retry):
    """Waits as long as ``Retry-After`` asks, and tells the user. A long wait is refused."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            wait_s = super().get_retry_after(response)
        except InvalidHeader:
            return None
        if not wait_s:
            return None
        asked = f"The server answered {response.status}, and asks to wait {math.ceil(wait_s):,} s."
        if wait_s > _LONGEST_WAIT_S:
            raise InputError(
                f"{asked} Try again then: finished files are kept. Or {_MIRROR_ADVICE}"
            )
        listener().say(f"{asked} Waiting.", "notice")
        return wait_s


def download(address: str, destination: Path) -> None:
    """Write the file at ``address`` to ``destination``, or raise ``InputError``."""
    retry = _AnnouncedRetry(
        total=_RETRIES,
        connect=0,  # a machine that is offline is told so at once
        read=1,
        other=0,
        status_forcelist=_TRANSIENT_STATUSES,
        backoff_factor=_BACKOFF_S,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session, destination.open("wb") as file:
            session.mount(address.partition(":")[0] + "://", HTTPAdapter(max_retries=retry))
            response = session.get(address, timeout=_TIMEOUT_S, stream=True)
            response.raise_for_status()
            file.writelines(response.iter_content(_CHUNK_BYTES))
    except requests.HTTPError:
        raise InputError(
            f"{address}: the server answered {response.status_code}. Try again later, "
            f"or {_MIRROR_ADVICE}"
        ) from None
    except requests.exceptions.ChunkedEncodingError:
        raise InputError(
            f"{address}: the transfer was cut short. Try again: finished files are kept."
        ) from None
    except requests.RequestException:
        raise InputError(
            f"{address}: cannot be reached. Check the network. For a machine without one, "
            f"{_MIRROR_ADVICE}"
        ) from None
