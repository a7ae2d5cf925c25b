"""The error for a file that cannot be imported, with problems that a form can display."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from askless_engines.core.errors import InputError

_PROBLEMS_PER_MESSAGE = 4

# The codes of the `FileImportError`s that opening any file can raise, for the OpenAPI document.
FILE_CODES = {
    "unreadable_file": "The file is damaged, or in an unknown format.",
    "file_too_large": "The file exceeds a limit on its size or content.",
    "no_rows": "The file has no rows.",
    "invalid_encoding": "The text cannot be decoded.",
}


@dataclass(frozen=True)
class FileProblem:
    code: str
    message: str
    column: str | None = None
    item: str | None = None
    value: str | None = None
    count: int | None = None
    first_row: int | None = None
    rows: Sequence[int] = ()  # those that `skip_rows` could exclude
    candidates: Sequence[str] = ()  # the columns, sheets or encodings to choose from


class FileImportError(InputError):
    """`details` is JSON. If a mapping can help, it has the keys in docs/reference/uploads.md."""

    def __init__(self, code: str, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(code, message)
        self.details = details or {}

    @classmethod
    def from_problems(cls, problems: Sequence[FileProblem], advice: str, **details: Any) -> Self:
        """Build a message that has the first problem of each code before any second one."""
        firsts = {problem.code: problem for problem in reversed(problems)}
        ordered = sorted(problems, key=lambda problem: firsts[problem.code] is not problem)
        sentences = [problem.message for problem in ordered[:_PROBLEMS_PER_MESSAGE]]
        if more := len(problems) - len(sentences):
            sentences.append(f"{more:,} more {'is' if more == 1 else 'are'} listed as problems.")
        listed = [{k: v for k, v in vars(p).items() if v not in (None, ())} for p in problems]
        message = " ".join([*sentences, advice])
        return cls(problems[0].code, message, {"problems": listed, **details})
