"""Progress callbacks, which receive the completed fraction of a task, from 0 to 1."""

from collections.abc import Callable

Progress = Callable[[float], None]


def ignore_progress(_fraction: float) -> None:
    """Discard a progress report."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return the callback of a stage that advances `progress` from `start` to `end`."""
    return lambda fraction: progress(start + fraction * (end - start))


def split_progress(progress: Progress, count: int) -> list[Progress]:
    """Return a callback for each of `count` equal stages of `progress`."""
    return [scale_progress(progress, index / count, (index + 1) / count) for index in range(count)]
