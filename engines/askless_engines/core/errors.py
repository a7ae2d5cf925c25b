"""The exception that the engines raise for invalid input."""


class InputError(ValueError):
    """An error that the caller can fix. `code` is stable, and `message` says how to fix it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
