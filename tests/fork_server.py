"""Child processes that are forked from a server which has already imported the whole product.

A new interpreter imports for one to three seconds, which is longer than most tests run. A forked
child is still a new process with no state from other tests, and the product supervises it in the
same way. A test of start-up, memory or process names needs `@pytest.mark.spawn`.
"""

import multiprocessing.connection
import multiprocessing.forkserver
import os
import pkgutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from multiprocessing.reduction import DupFd
from unittest.mock import patch

import askless
import askless_engines
from askless import cli
from askless.core import processes
from tests.commands import ServerProcess, build_environment, parse_server_url, start_server

CAN_FORK = sys.platform == "linux"  # macOS's system libraries are not fork-safe
# An exit code can be read from its pipe only once, and `Process.start` polls every other child.
_EXIT_CODE_LOCK = threading.Lock()


@cache
def import_all_modules():
    for package in (askless, askless_engines):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.endswith("__main__"):
                import_module(module.name)


def fork_child_processes():
    """Return a context manager in which each `ChildProcess` is forked."""
    start_process = partial(ForkedProcess, _serve_parent) if CAN_FORK else processes._start_process
    return patch.object(processes, "_start_process", start_process)


@contextmanager
def fork_server_process(settings):
    """Fork `askless serve --no-worker`, as `start_server` starts it, and kill it at the end."""
    if not CAN_FORK:
        with start_server(settings, "--no-worker") as server:
            yield server
        return
    arguments = ["serve", "--port", "0", "--no-worker"]
    process = ForkedProcess(cli.main, arguments, build_environment(settings))
    with process.stdin, process.stdout:
        try:
            yield ServerProcess(parse_server_url(process.stdout.readline().decode()), process)
        finally:
            process.kill()
            process.wait()


@cache
def _start_fork_server():
    """Start the server, and return the `multiprocessing` context that uses it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.preload"])
    # Python 3.11's server does not apply its parent's `sys.path` before the preload.
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()
    return context


class ForkedProcess:
    """The part of `subprocess.Popen` that `ChildProcess` uses."""

    def __init__(self, main, arguments, environment=os.environ):
        (request_reader, request_writer), (reply_reader, reply_writer) = os.pipe(), os.pipe()
        descriptors = [_InheritedDescriptor(each) for each in (request_reader, reply_writer, 2)]
        self._process = _start_fork_server().Process(
            target=_run_child, args=(main, arguments, dict(environment), descriptors), daemon=True
        )
        with _EXIT_CODE_LOCK:
            self._process.start()
        os.close(request_reader)
        os.close(reply_writer)
        self.stdin, self.stdout = os.fdopen(request_writer, "wb"), os.fdopen(reply_reader, "rb")
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        with _EXIT_CODE_LOCK:
            return self._process.exitcode

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if (exit_code := self.poll()) is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return exit_code


class _InheritedDescriptor:
    """A file descriptor that `multiprocessing` passes to the child when it is pickled."""

    def __init__(self, descriptor):
        self._descriptor = descriptor

    def __reduce__(self):
        return _detach_descriptor, (DupFd(self._descriptor),)


def _detach_descriptor(duplicate):
    return duplicate.detach()


def _run_child(main, arguments, environment, descriptors):
    os.setpgid(0, 0)
    for standard_descriptor, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard_descriptor)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.argv[1:] = arguments
    main()


def _serve_parent():
    # Other tests use the other cores. Tests marked `spawn` cover joblib's worker processes.
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    processes.BACKGROUND_NICENESS = 0  # other tests would starve a job that this test waits for
    processes._serve_parent()
