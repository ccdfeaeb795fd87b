"""Start child processes so that neither they nor their descendants outlive evalkit."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from evalkit._support import _keeper

_OWN_EXIT_S = 5  # how long a process that closed its pipe may take to give its exit status
_FIRST_WINDOWS_CRASH = 0xC0000000  # NTSTATUS codes from here on are errors


class Died(Exception):
    """A service's process ended before it answered. The text completes "its process ..."."""

    def __init__(self, status: int) -> None:
        super().__init__(describe_exit(status))
        self.status = status


class TimedOut(Exception):
    """A service did not answer in time, and its process was killed."""


def describe_exit(status: int) -> str:
    """Describe an exit status in words.

    >>> describe_exit(3)
    'exited with status 3'
    >>> describe_exit(-11)
    'was killed by SIGSEGV'
    >>> describe_exit(0xC0000005)
    'crashed with status 0xC0000005'
    """
    if status >= _FIRST_WINDOWS_CRASH:
        return f"crashed with status 0x{status:X}"
    if status >= 0:
        return f"exited with status {status}"
    name = {known.value: known.name for known in signal.Signals}.get(-status, f"signal {-status}")
    if name == "SIGKILL":
        return "was killed by SIGKILL, perhaps for lack of memory"
    return f"was killed by {name}"


@contextmanager
def supervised(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program during the block. ``options`` are those of ``subprocess.Popen``.

    Waiting on the process gives the program's exit status. A program that cannot be started says
    so on its standard error, and gives status 126.
    """
    process = _start(command, **options)
    try:
        yield process
    finally:
        _stop(process)


class Service:
    """A module's ``serve`` loop in a process of its own, so that a crash costs one request.

    The process is started when it is needed, and again after it has died or been stopped. One
    thread may call it, and any thread may stop or close it.
    """

    def __init__(
        self, module: str, *, env: Mapping[str, str] | None = None, quiet: bool = False
    ) -> None:
        self._command = [sys.executable, "-P", "-m", module]
        self._env = env
        self._stderr = subprocess.DEVNULL if quiet else None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def call(self, request: Any, timeout_s: float | None = None) -> Any:
        """Send a request and return the reply, both pickled. Raises ``Died`` or ``TimedOut``."""
        message = pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        process = self._running()
        assert process.stdin and process.stdout
        timed_out = threading.Event()

        def expire() -> None:
            timed_out.set()
            _stop(process)

        timer = threading.Timer(timeout_s or 0, expire)
        timer.daemon = True
        if timeout_s:
            timer.start()
        try:
            process.stdin.write(message)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_OWN_EXIT_S)
            self.stop()
            if timed_out.is_set():
                raise TimedOut from None
            raise Died(process.wait()) from None
        except BaseException:  # such as Ctrl-C: the answer must not be left for the next call
            self.stop()
            raise
        finally:
            timer.cancel()
            if timed_out.is_set():
                self.stop()

    def stop(self) -> None:
        """Kill the process. The next call starts another."""
        with self._lock:
            process = self._process
            self._process = None
        if process is not None:
            _stop(process)
            for pipe in filter(None, (process.stdin, process.stdout)):
                with contextlib.suppress(OSError):
                    pipe.close()

    def close(self) -> None:
        """Kill the process for good. Later calls raise ``Died``."""
        self._closed = True
        self.stop()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is not None and self._process.poll() is not None:
            self.stop()
        with self._lock:
            if self._closed:
                raise Died(-signal.SIGTERM)
            if self._process is None:
                self._process = _start(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._stderr,
                    env=self._env,
                )
            return self._process


def serve(answer: Callable[[Any], Any]) -> None:
    """Run the child's side of a ``Service``: reply to each request with ``answer(request)``."""
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    # Whatever a model or a kernel reads or prints must not mix with the messages.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    server = os.getpid()
    while requests.peek(1):
        reply = answer(pickle.load(requests))
        if os.getpid() != server:  # a model forked, and the child returned here
            os._exit(0)
        pickle.dump(reply, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


def _start(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a command under the keeper, out of reach of the terminal's Ctrl-C and hang-up.

    Those then reach evalkit alone, which stops the command itself.
    """
    kept = [sys.executable, "-P", _keeper.__file__, str(os.getpid()), *command]
    if sys.platform == "win32":
        return subprocess.Popen(kept, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options)
    return subprocess.Popen(kept, start_new_session=True, **options)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Kill a process from ``_start`` with all its descendants, and wait for it."""
    if process.poll() is None:
        # The keeper may get no chance to do this: on Windows `terminate` cannot be caught, and
        # `process` may be a launcher that does not pass signals on.
        descendants = _keeper.descendants(process.pid)
        process.terminate()
        _keeper.kill(descendants)
    process.wait()
