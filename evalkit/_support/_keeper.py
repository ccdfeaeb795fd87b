"""A watchdog process that runs between evalkit and each program that evalkit starts.

Run it as ``python _keeper.py EVALKIT_PID PROGRAM [ARGUMENT...]``. When the program exits, evalkit
exits or SIGTERM arrives, it kills the program and its descendants, and then exits with the
program's status. Only a separate process can do that after evalkit got SIGKILL, or while a model
holds the interpreter's lock.

evalkit need not be its parent: in a Windows venv ``python.exe`` is a launcher that starts the real
interpreter as a child, and so are some shell wrappers.

A descendant whose own parent has already exited is found on Linux, which hands orphans to this
process. On macOS it is found unless it left its process group, and on Windows it is not found.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

CANNOT_START = 126  # the status that a shell gives for a program that it cannot run
_POLL_INTERVAL_S = 0.2
# From <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def descendants(pid: int) -> list[Any]:
    """Return a ``psutil.Process`` for each descendant of ``pid``, parents before their children."""
    import psutil

    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []


def kill(processes: list[Any]) -> None:
    """Kill those of these ``psutil.Process`` objects that are still running."""
    import psutil

    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _kill_own_descendants() -> None:
    """Kill this process's descendants, including any that they start meanwhile."""
    killed: set[Any] = set()
    while left := [process for process in descendants(os.getpid()) if process not in killed]:
        kill(left)
        killed.update(left)


def _kill_when_exited(evalkit_pid: int) -> None:
    """Wait for evalkit to exit, and then kill the program."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        evalkit = psutil.Process(evalkit_pid)
        while evalkit.is_running() and evalkit.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_INTERVAL_S)
    _kill_own_descendants()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    if sys.platform == "win32":
        return subprocess.Popen(command, stdin=0, stdout=1, stderr=2)
    return subprocess.Popen(
        command, process_group=0, preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    )


def _exit_with(status: int) -> None:
    """Exit as the program did. A negative status is the signal that killed it."""
    if status < 0:
        _prctl(_PR_SET_DUMPABLE, 0)  # the program's core dump is the one to keep
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(ctypes.c_int32(status).value)  # Windows reports a crash as an unsigned 32-bit status


def _keep(evalkit_pid: int, command: list[str]) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become children of this process, even daemons
    try:
        program = _start(command)
    except OSError as error:
        sys.stderr.write(f"it cannot be started: {error.strerror}. Check its first line.\n")
        sys.stderr.flush()
        os._exit(CANNOT_START)
    signal.signal(signal.SIGTERM, lambda *_: program.kill())
    threading.Thread(target=_kill_when_exited, args=(evalkit_pid,), daemon=True).start()
    status = program.wait()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # its process group is empty
            os.killpg(program.pid, signal.SIGKILL)
    _kill_own_descendants()
    _exit_with(status)


if __name__ == "__main__":
    _keep(int(sys.argv[1]), sys.argv[2:])
