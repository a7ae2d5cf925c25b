"""Supervised child processes, for the worker, its jobs and the work that requests offload.

The parent sends a pickled function to the child's standard input, and reads the pickled result
from its standard output. Arguments never appear on the command line, since they can include the
database password. The input pipe closes when the parent exits for any reason, and the child then
terminates itself.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, Self, TypeVar, cast

import psutil

from askless.core.logs import configure_logs

T = TypeVar("T")

POLL_SECONDS = 0.1
# Listing descendants scans every process on the machine, so it is done less often than polling.
DESCENDANT_SCAN_SECONDS = 1
# Not the lowest priority, at which a busy machine would starve a process that holds a lock.
BACKGROUND_NICENESS = 10
_BACKGROUND_FLAG = "--background"
# At Python's default of 700 allocations, collections take a tenth of a child's start-up time, and
# interrupt the server every few requests.
GC_THRESHOLD = 20_000


class ChildProcessFailure(Exception):
    """A call ended without a result. The child must not be called again."""


class ChildExitedError(ChildProcessFailure):
    def __init__(self, exit_code: int) -> None:
        super().__init__(f"the child process exited with code {exit_code}")
        self.exit_code = exit_code


class MemoryLimitError(ChildProcessFailure):
    """The child and its descendants exceeded `memory_limit_mb`."""


class TimeLimitError(ChildProcessFailure):
    """The call exceeded `timeout_seconds`."""


class CallCancelledError(ChildProcessFailure):
    """`is_cancelled` returned true before the call ended."""


class ChildProcess:
    """A Python process that runs one function at a time, and never outlives its parent.

    Args:
        name: A label on the command line, for `ps`.
        is_background: Run at a lower priority than patients' requests, and discard all output
            except log lines, since it could quote users' rows.
    """

    def __init__(self, name: str, *, is_background: bool = True) -> None:
        flags = [_BACKGROUND_FLAG] if is_background else []
        self._process = _start_process([name, *flags])
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def measure_memory_bytes(self) -> int:
        """Return the resident memory of the child and its descendants."""
        return _sum_resident_bytes(process.pid for process in list_process_tree(self.pid))

    def call(
        self,
        function: Callable[[], T],
        *,
        is_cancelled: Callable[[], bool] = lambda: False,
        memory_limit_mb: int | None = None,
        timeout_seconds: float = float("inf"),
    ) -> T:
        """Run `function` in the child, and return its result or raise its exception.

        The parent enforces the limits, because native code can hold the child's GIL for as long
        as it allocates. `memory_limit_mb` covers the child and its descendants, and no others.
        """
        if is_cancelled():
            raise CallCancelledError
        reply = Future[bytes]()
        arguments = pickle.dumps(function), reply
        threading.Thread(target=self._exchange_messages, args=arguments, daemon=True).start()
        deadline, memory = time.monotonic() + timeout_seconds, _MemoryMonitor(self.pid)
        while not wait([reply], POLL_SECONDS).done:
            if is_cancelled():
                raise CallCancelledError
            if memory_limit_mb and memory.measure_bytes() > memory_limit_mb * 2**20:
                raise MemoryLimitError
            if time.monotonic() > deadline:
                raise TimeLimitError
        result, error = pickle.loads(reply.result())
        if error:
            raise error
        return cast(T, result)

    def close(self, grace_seconds: float = 0) -> None:
        """Terminate the child and its descendants, and kill it after `grace_seconds`."""
        _terminate_process_group(self.pid)
        with suppress(OSError):
            if grace_seconds:
                self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_seconds)
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):  # closing flushes any unsent part of a request
                pipe.close()

    def _exchange_messages(self, request: bytes, reply: Future[bytes]) -> None:
        """Send `request` and set `reply`. It runs in a thread, because both pipes can block."""
        try:
            _write_message(self._requests, request)
            reply.set_result(pickle.load(self._replies))
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            reply.set_exception(ChildExitedError(self._process.wait()))


class _MemoryMonitor:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._pids = [pid]
        self._scanned_at = time.monotonic()

    def measure_bytes(self) -> int:
        """Return the resident memory of the process and its descendants."""
        if time.monotonic() - self._scanned_at > DESCENDANT_SCAN_SECONDS:
            self._pids = [process.pid for process in list_process_tree(self._pid)]
            self._scanned_at = time.monotonic()
        return _sum_resident_bytes(self._pids)


def _sum_resident_bytes(pids: Iterable[int]) -> int:
    byte_count = 0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            byte_count += psutil.Process(pid).memory_info().rss
    return byte_count


def list_process_tree(pid: int) -> list[psutil.Process]:
    """Return a process's descendants and then the process, or nothing if it has exited."""
    try:
        root = psutil.Process(pid)
        return [*root.children(recursive=True), root]
    except psutil.NoSuchProcess:
        return []


def kill_process_tree(pid: int) -> None:
    for process in list_process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _start_process(arguments: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "askless.core.processes", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        process_group=0,  # a terminal's Ctrl-C reaches only the parent, which stops the child
    )


def _terminate_process_group(pid: int) -> None:
    """Send SIGTERM to a child's process group, which remains if the child dies before the rest.

    Only joblib's resource tracker ignores the signal. It deletes the others' files, and exits.
    """
    if sys.platform == "win32":
        kill_process_tree(pid)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for zombies
            os.killpg(pid, signal.SIGTERM)


def _write_message(pipe: IO[bytes], message: bytes) -> None:
    """Pickle the bytes once more as framing, so that a reader needs no imports to read them."""
    pickle.dump(message, pipe)
    pipe.flush()


def _lower_process_priority() -> None:
    process = psutil.Process()
    if sys.platform == "win32":
        process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        process.nice(max(process.nice(), BACKGROUND_NICENESS))


def _read_requests(pipe: IO[bytes], requests: SimpleQueue[bytes | None]) -> None:
    """Queue the parent's requests, and terminate this process group once the pipe closes."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(pipe))
    requests.put(None)
    _terminate_process_group(os.getpid())


def _run_request(request: bytes) -> bytes:
    try:
        function: Callable[[], Any] = pickle.loads(request)
        return pickle.dumps((function(), None))
    except Exception as error:
        return pickle.dumps((None, error))


def _serve_parent() -> None:
    gc.set_threshold(GC_THRESHOLD)
    # Private copies of the pipes, which neither `print` nor a descendant process can reach.
    request_pipe, reply_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    is_background = _BACKGROUND_FLAG in sys.argv
    configure_logs(discard_other_output=is_background)
    if is_background:
        _lower_process_priority()
    requests = SimpleQueue[bytes | None]()
    threading.Thread(target=_read_requests, args=(request_pipe, requests), daemon=True).start()
    with suppress(BrokenPipeError), reply_pipe:
        while (request := requests.get()) is not None:
            _write_message(reply_pipe, _run_request(request))


if __name__ == "__main__":
    _serve_parent()
