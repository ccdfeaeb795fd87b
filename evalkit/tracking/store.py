"""Finding MLflow's store, and opening it safely."""

import gc
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit._support.output_folder import folder_lock
from evalkit._support.storage import atomic

if TYPE_CHECKING:
    from mlflow import MlflowClient

DEFAULT_FILE = Path("runs/mlflow.db")
_SQLITE = "sqlite:///"
_ARTIFACTS = "mlflow-artifacts"
_MAX_CAUSE_LENGTH = 200

# MLflow's own settings wait for a silent server for a quarter of an hour. A server must first
# answer one cheap request promptly. Once it has, it gets longer, since it may just be busy.
_FIRST_REQUEST = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
_LATER_REQUESTS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}


@dataclass(frozen=True)
class Store:
    """Where MLflow keeps runs. ``file`` is set if that is a SQLite file on this machine."""

    uri: str
    file: Path | None = None

    @property
    def label(self) -> str:
        """The store's address for a message, without any password."""
        return str(self.file) if self.file else without_passwords(self.uri)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def artifact_root(self) -> str | None:
        """The folder of artifacts, beside the database. MLflow's default is the current folder."""
        return (self.file.parent / _ARTIFACTS).as_uri() if self.file else None

    def new_artifact_location(self) -> str | None:
        return f"{self.artifact_root}/{uuid.uuid4().hex[:12]}" if self.file else None


def find_store() -> Store:
    """Return the store that ``MLFLOW_TRACKING_URI`` names, or else ``runs/mlflow.db``."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        file = DEFAULT_FILE.absolute()
    elif uri.startswith(_SQLITE) and "?" not in uri:
        file = Path(uri.removeprefix(_SQLITE)).absolute()
    else:
        return Store(uri)
    return Store(_uri_of(file), file)


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "", text)


def cause_of(error: BaseException) -> str:
    """Summarise why MLflow failed, in a few words and without any password."""
    from urllib3.exceptions import NewConnectionError, ReadTimeoutError

    link: BaseException | None = error
    while link is not None:
        if isinstance(link, ReadTimeoutError):
            return "it does not answer"
        if isinstance(link, NewConnectionError):
            return "it cannot be reached"
        link = link.__cause__ or link.__context__
    return without_passwords(" ".join(str(error).split()))[:_MAX_CAUSE_LENGTH].rstrip(".")


@contextmanager
def opened(store: Store, empty_store: Path | None = None) -> Iterator["MlflowClient"]:
    """Yield a client of the store. A SQLite file is locked against other evalkit processes.

    A file that does not exist is created, as a copy of ``empty_store`` if one is given.
    """
    import_mlflow()
    from mlflow import MlflowClient

    if store.file is None:
        with _environment(_FIRST_REQUEST):
            client = MlflowClient(store.uri)
            client.get_experiment_by_name("Default")
        with _environment(_LATER_REQUESTS):
            yield client
        return
    with folder_lock(store.file):
        if not store.file.exists():
            _create(store, store.file, empty_store)
        client = MlflowClient(store.uri)
        _update_artifact_paths(client, store.uri, store.file)
        yield client


def every_page(search: Callable[..., Any]) -> list[Any]:
    """Return all the results of one of the client's paginated searches."""
    page = search()
    found = list(page)
    while page.token:
        page = search(page_token=page.token)
        found += page
    return found


def import_mlflow() -> None:
    """Import MLflow with garbage collection off, which is quicker: its objects are all kept."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        import_module("mlflow.store.tracking.sqlalchemy_store")
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def _environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not set, for the length of the block only."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _uri_of(file: Path) -> str:
    return _SQLITE + file.as_posix().replace("%", "%25").replace("?", "%3F")


def build_empty(store: Store, file: Path) -> None:
    """Build an empty database in ``file``, ready to be copied to ``store``."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(_uri_of(file), store.artifact_root).engine.dispose()


def _create(store: Store, file: Path, empty_store: Path | None) -> None:
    """Build the store in a temporary file, since MLflow cannot open a half-built one."""
    with tempfile.TemporaryDirectory() as folder:
        if empty_store is None:
            empty_store = Path(folder, file.name)
            build_empty(store, empty_store)
        if not file.exists():
            with atomic(file) as temporary:
                shutil.copyfile(empty_store, temporary)


def _update_artifact_paths(client: "MlflowClient", uri: str, file: Path) -> None:
    """Point experiments and runs at their artifacts again, after the store has been moved.

    MLflow stores absolute paths. Its client cannot change them, so this uses its database models.
    """
    from mlflow.entities import ViewType
    from mlflow.store.tracking.dbmodels.models import SqlExperiment
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy.orm import Session

    for experiment in every_page(lambda **page: client.search_experiments(ViewType.ALL, **page)):
        old = experiment.artifact_location or ""
        parent, _, name = old.rpartition("/")
        here = file.parent / _ARTIFACTS / name
        if not parent.endswith(f"/{_ARTIFACTS}") or not here.is_dir() or here.as_uri() == old:
            continue
        with Session(SqlAlchemyStore(uri, here.parent.as_uri()).engine) as session, session.begin():
            moved = session.get_one(SqlExperiment, int(experiment.experiment_id))
            moved.artifact_location = here.as_uri()
            for run in moved.runs:
                run.artifact_uri = run.artifact_uri.replace(old, here.as_uri())
