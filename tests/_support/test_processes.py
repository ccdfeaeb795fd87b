"""Supervised processes: a crash or a timeout costs one request, and none outlives evalkit."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
from helpers import is_alive, linux_only, posix_only, wait_until, write

from evalkit._support.processes import Died, Service, TimedOut, supervised

ECHO = """
import os, subprocess, sys, time
from evalkit._support.processes import serve

SLEEP = [sys.executable, "-c", "import time; time.sleep(1000)"]

def answer(request):
    if request == "exit":
        os._exit(3)
    if request == "fork and die":
        if not os.fork():
            time.sleep(1000)   # with the service's pipes still open
        os.kill(os.getpid(), 9)
    if request == "wait":
        time.sleep(0.5)   # longer than the keeper takes to look for evalkit
    if request == "hang":
        time.sleep(1000)
    if request == "start a daemon":
        return subprocess.Popen(SLEEP, start_new_session=True).pid
    print("a service may print")
    return request

serve(answer)
"""


@pytest.fixture
def env(tmp_path):
    write(tmp_path / "echo.py", ECHO)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


@pytest.fixture(params=["python", pytest.param("launcher", marks=posix_only)])
def interpreter(request, tmp_path, monkeypatch):
    """Python itself, or a script that starts it as a child, as a Windows venv's python.exe does."""
    if request.param == "launcher":
        launcher = write(tmp_path / "launcher", f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        launcher.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(launcher))
    return sys.executable


def test_a_death_or_a_timeout_costs_one_request(env, interpreter, capfd):
    service = Service("echo", env=env)
    assert service.call("wait") == "wait"
    with pytest.raises(Died, match="exited with status 3"):
        service.call("exit")
    assert service.call([1, 2]) == [1, 2]
    with pytest.raises(TimedOut):
        service.call("hang", timeout_s=0.1)
    daemon = service.call("start a daemon")
    service.close()
    wait_until(lambda: not is_alive(daemon), 10)
    with pytest.raises(Died):
        service.call("more")
    assert set(capfd.readouterr().err.splitlines()) <= {"a service may print"}


@posix_only
def test_a_fork_that_holds_the_pipes_does_not_hide_a_death(env):
    with pytest.raises(Died, match="SIGKILL, perhaps for lack of memory"):
        Service("echo", env=env).call("fork and die", timeout_s=60)


@linux_only
def test_a_daemon_does_not_outlive_a_service_that_died(env, interpreter):
    service = Service("echo", env=env)
    daemon = service.call("start a daemon")
    with pytest.raises(Died):
        service.call("exit")
    wait_until(lambda: not is_alive(daemon), 10)


@pytest.mark.parametrize("how", ["kill", pytest.param("hang up", marks=posix_only)])
def test_nothing_outlives_the_parent(env, interpreter, how):
    script = (
        f"import os, sys; sys.executable = {interpreter!r}\n"
        "from evalkit._support.processes import Service\n"
        "service = Service('echo')\n"
        "print(os.getpid(), service.call('start a daemon'), flush=True)\n"
        "service.call('hang')"
    )
    with subprocess.Popen([interpreter, "-c", script], env=env, stdout=subprocess.PIPE) as started:
        pid, daemon = map(int, started.stdout.readline().split())
        parent = psutil.Process(pid)
        family = [child.pid for child in parent.children(recursive=True)]
        if how == "kill":
            parent.kill()
        else:
            parent.send_signal(signal.SIGHUP)
        assert daemon in family
        wait_until(lambda: not any(map(is_alive, family)), 20)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([sys.executable, "-c", "raise SystemExit(3)"], 3),
        (["no-such-program"], 126),
        pytest.param(["sh", "-c", "kill -SEGV $$"], -11, marks=posix_only),
    ],
)
def test_the_exit_status_is_the_programs(command, status):
    with supervised(command) as process:
        assert process.wait() == status
