"""Idle child processes, which later calls reuse because a new one imports for a second."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from askless.core.processes import CallCancelledError, ChildProcess


class ProcessPool:
    """A thread-safe pool of up to `max_idle_count` idle children, which `ps` shows as `name`."""

    def __init__(self, name: str, max_idle_count: int) -> None:
        self.name = name
        self._max_idle_count = max_idle_count
        self._idle_children: list[ChildProcess] = []
        self._lock = threading.Lock()

    def acquire_child(self) -> ChildProcess:
        """Take an idle child that is still running, or start one."""
        while child := self._pop_idle_child():
            if child.is_running:
                return child
            child.close()
        return ChildProcess(self.name)

    def release_child(self, child: ChildProcess, *, is_reusable: bool) -> None:
        """Keep `child` if it is reusable and the pool has room, and otherwise close it."""
        with self._lock:
            if is_reusable and len(self._idle_children) < self._max_idle_count:
                self._idle_children.append(child)
                return
        child.close()

    def start_idle_child(
        self, preload: Callable[[], None], is_cancelled: Callable[[], bool]
    ) -> None:
        """Start a child and run `preload` in it, unless one is idle. `acquire_child` waits."""
        with self._lock, suppress(CallCancelledError), ExitStack() as on_failure:
            if not self._idle_children:
                child = on_failure.enter_context(ChildProcess(self.name))
                child.call(preload, is_cancelled=is_cancelled)
                on_failure.pop_all()
                self._idle_children.append(child)

    def close_idle_children(self) -> None:
        while child := self._pop_idle_child():
            child.close()

    def _pop_idle_child(self) -> ChildProcess | None:
        with self._lock:
            return self._idle_children.pop() if self._idle_children else None
