"""Starts `svmstudy` commands as real processes, without the seconds that their imports take.

A server imports once, and forks for each command. It is this file, given as text, so that it can
also run as another user or in other namespaces.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


class Launched:
    """Like a `Popen` in a session of its own. `variables` are set, or unset if None."""

    def __init__(self, arguments, prefix=(), cwd=None, variables=None):
        server, inherited = _server(*map(str, prefix))
        changes = dict.fromkeys(inherited.keys() - os.environ.keys())
        changes |= dict(os.environ.items() - inherited.items()) | (variables or {})
        request = [[*map(str, arguments)], str(cwd or os.getcwd()), changes]
        self.outputs = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        self.news, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            files = [each.fileno() for each in (theirs, *self.outputs)]
            socket.send_fds(server, [json.dumps(request).encode()], files)
        self.returncode, self.pid = None, self._next_number(200)
        assert self.pid, "the launcher does not answer"

    def _next_number(self, seconds):
        return int(self.news.recv(20)) if select.select([self.news], [], [], seconds)[0] else None

    def poll(self, seconds=0):
        if self.returncode is None:
            self.returncode = self._next_number(seconds)
        return self.returncode

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def communicate(self, timeout=400):
        if self.poll(timeout) is None:
            os.killpg(self.pid, signal.SIGKILL)
            raise TimeoutError(f"the command took over {timeout} s")
        with self.news, self.outputs[0] as out, self.outputs[1] as err:
            out.seek(0), err.seek(0)
            return out.read(), err.read()


@cache
def _server(*prefix):
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    program = [sys.executable, "-P", "-c", Path(__file__).read_text(), str(theirs.fileno())]
    with theirs:
        options = {"stdin": subprocess.PIPE, "pass_fds": [theirs.fileno()], "cwd": "/"}
        process = subprocess.Popen([*prefix, *program], **options)
    atexit.register(process.communicate)  # it ends with its input
    atexit.register(ours.close)
    return ours, dict(os.environ)


def _import():
    gc.set_threshold(20_000)
    from numba.core.registry import cpu_target

    import svmstudy.cli
    import svmstudy.finishing.review
    import svmstudy.finishing.submitting
    import svmstudy.store.read  # noqa: F401

    cpu_target.target_context.refresh()
    gc.freeze()


def _reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _next_request(requests):
    """Returns in a new child each time."""
    signal.signal(signal.SIGCHLD, _reap)
    while sys.stdin not in select.select([sys.stdin, requests], [], [])[0]:
        request, files, *_ = socket.recv_fds(requests, 2**16, 3)
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            return json.loads(request), files
        for file in files:
            os.close(file)
    os._exit(0)


def _become(request, files):
    """A parent stays behind, to tell how the command ended."""
    (arguments, folder, changes), (news, out, err) = request, files
    if pid := os.fork():
        os.write(news, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    os.write(news, b"%d" % os.getpid())
    for number, file in enumerate([os.open(os.devnull, os.O_RDONLY), out, err]):
        os.dup2(file, number)
    os.close(news)
    os.chdir(folder)
    for name, value in changes.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    tempfile.tempdir, sys.argv = None, ["svmstudy", *arguments]
    runpy.run_module("svmstudy", run_name="__main__")


if __name__ == "__main__":
    _import()
    _become(*_next_request(socket.socket(fileno=int(sys.argv[1]))))
