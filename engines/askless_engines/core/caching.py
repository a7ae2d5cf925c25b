"""Shares one computation between the parts of a live step."""

from collections.abc import Callable
from typing import Generic, TypeVar

from askless_engines.core.arrays import Answers

Result = TypeVar("Result")


class LastRowCache(Generic[Result]):
    """Wraps a function of answers, and reuses its last result for a single row.

    A step selects an item and then estimates, from the same posterior. Callers must not modify
    the result. It is safe in threads, because an entry is replaced as a whole.
    """

    def __init__(self, function: Callable[[Answers], Result]) -> None:
        self._function = function
        self._entry: tuple[list[list[int]], Result] | None = None

    def __call__(self, answers: Answers) -> Result:
        if len(answers) != 1:
            return self._function(answers)
        key, entry = answers.tolist(), self._entry
        if entry is None or entry[0] != key:
            entry = self._entry = key, self._function(answers)
        return entry[1]
