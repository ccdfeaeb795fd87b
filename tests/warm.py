"""Lets runs hand their workers on, as starting one takes most of a small run.

They are still real processes, which can crash and time out.
"""

import threading
from functools import partial
from pathlib import Path

from evalkit._support.processes import Service

_ADOPT = "import os; os.environ.clear(); os.environ.update(env); os.chdir(cwd)"
_IDLE = {}  # by import path, a list of processes


class WarmService(Service):
    def __init__(self, module, env):
        super().__init__(module, env=env)
        self.env = env
        self.busy = threading.Lock()
        self.idle = _IDLE.setdefault(env["PYTHONPATH"], [])

    def call(self, *arguments):
        with self.busy:
            if self._process is None and not self._closed:
                self._adopt()
            return super().call(*arguments)

    def _adopt(self):
        try:
            self._process = self.idle.pop()
        except IndexError:
            return
        super().call(partial(exec, _ADOPT, {"env": self.env, "cwd": Path.cwd()}))

    def close(self):
        if not self.busy.acquire(blocking=False):
            return super().close()
        self.idle += filter(None, [self._process])
        self._process = None
        super().close()
        self.busy.release()


def keep_workers():
    """From now on, runs in this process take an idle worker if there is one."""
    from evalkit.engine import pool

    pool.Service = WarmService


def end_idle_workers():
    for processes in _IDLE.values():
        for process in processes:
            process.terminate()
            process.communicate()
