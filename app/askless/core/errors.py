"""The base classes of the errors that services raise. Each interface renders them its own way."""

from typing import Any, ClassVar


class ServiceError(Exception):
    """An error with an HTTP status and a stable code, both set by a subclass.

    The subclass's one-line docstring describes its code in the OpenAPI document. Errors are
    pickled between processes, so `args` must hold the constructor's arguments.

    Args:
        detail: What is wrong and what to do. It never quotes a subject, an answer or a secret.
        extras: Further members of the problem document.
    """

    status: ClassVar[int]
    code: ClassVar[str]

    def __init__(self, detail: str, extras: dict[str, Any] | None = None) -> None:
        super().__init__(detail, extras)
        self.detail = detail
        self.extras = extras or {}

    def __str__(self) -> str:
        return self.detail


class NotFoundError(ServiceError):
    """A missing resource. A subclass's `code` is the resource's kind followed by `_not_found`."""

    status = 404

    def __init__(self, resource_id: str) -> None:
        kind = self.code.removesuffix("_not_found")
        super().__init__(f"There is no {kind} {resource_id!r}. Check the id.")
        self.args = (resource_id,)
