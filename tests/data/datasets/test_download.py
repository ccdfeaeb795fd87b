"""Downloads, from a real HTTP server on this machine."""

import email.utils
import hashlib
import http.server
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from evalkit import InputError
from evalkit._support.events import Listener, listening
from evalkit.data.datasets import _http
from evalkit.data.datasets._cache import fetch, pinned_files

NAME = "owner/repo/commit/AMD Instinct.csv"
CONTENT = b"kernel,time_s\ncopy,1\n"
FILES = {NAME: hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def site(monkeypatch):
    """It answers with each (status, headers) of ``trouble`` in turn, and then with ``content``."""
    site = SimpleNamespace(trouble=[], content=CONTENT, missing_bytes=0, paths=[], times=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.paths.append(self.path)
            site.times.append(time.monotonic())
            status, headers = site.trouble.pop(0) if site.trouble else (200, {})
            self.send_response(status)
            self.send_header("Content-Length", len(site.content) + site.missing_bytes)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(site.content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("EVALKIT_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(_http, "_BACKOFF_S", 0.001)
        yield site
        server.shutdown()


def files_in(folder):
    return list(folder.rglob("*.csv"))


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(site):
    (path,) = fetch("demo", FILES)
    assert fetch("demo", FILES) == [path]
    assert site.paths == ["/owner/repo/commit/AMD%20Instinct.csv"]
    path.write_text("damaged")
    assert fetch("demo", FILES)[0].read_bytes() == CONTENT
    assert len(site.paths) == 2


def test_it_waits_as_long_as_the_server_asks_and_says_so(site):
    said = []

    class Hearing(Listener):
        def say(self, message, level="notice"):
            said.append(message)

    site.trouble = [(429, {"Retry-After": "1"})]
    with listening(Hearing()):
        assert fetch("demo", FILES)[0].read_bytes() == CONTENT
    assert site.times[1] - site.times[0] >= 1
    assert said == ["The server answered 429, and asks to wait 1 s. Waiting."]


def test_it_tries_again_when_the_server_names_no_wait(site):
    site.trouble = [(429, {}), (503, {"Retry-After": "soon"}), (502, {})]
    assert fetch("demo", FILES)[0].read_bytes() == CONTENT
    assert len(site.paths) == 4


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_of_an_hour_is_refused_at_once(site, as_date):
    wait = email.utils.formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"
    site.trouble = [(429, {"Retry-After": wait})]
    with pytest.raises(InputError, match=r"asks to wait 3,(59\d|600) s"):
        fetch("demo", FILES)


@pytest.mark.parametrize(("status", "requests"), [(429, 6), (404, 1)])
def test_it_gives_up_with_the_servers_answer(site, cache, status, requests):
    site.trouble = [(status, {})] * 20
    with pytest.raises(InputError, match=f"the server answered {status}"):
        fetch("demo", FILES)
    assert len(site.paths) == requests
    assert files_in(cache) == []


def test_a_transfer_that_is_cut_short_leaves_nothing(site, cache):
    site.missing_bytes = 100
    with pytest.raises(InputError, match="was cut short"):
        fetch("demo", FILES)
    assert files_in(cache) == []


def test_a_bad_checksum_is_refused(site, cache, quick_cli):
    done = quick_cli("fetch", "neusight")
    assert done.returncode == 2
    assert "does not match its checksum" in done.stderr
    assert files_in(cache) == []


def test_no_network(quick_cli, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("EVALKIT_DATA_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        done = quick_cli("run", "amaris2016-published")
    assert done.returncode == 2
    assert "cannot be reached" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_a_mirror_that_lacks_a_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_DATA_MIRROR", tmp_path.as_uri())
    with pytest.raises(InputError, match=r"AMD Instinct\.csv: not in the mirror"):
        fetch("demo", FILES)


def test_the_folder_that_fetch_names_serves_as_a_mirror(mirror, quick_cli, tmp_path, monkeypatch):
    done = quick_cli("fetch", "neusight")
    assert "Downloading neusight" in done.stderr
    folder = done.stdout.split("Downloads are in")[1].split()[0].removesuffix(".")
    monkeypatch.setenv("EVALKIT_DATA_MIRROR", folder)
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "offline"))
    assert len(fetch("neusight", pinned_files("neusight"))) == 8
