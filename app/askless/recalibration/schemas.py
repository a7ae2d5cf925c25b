from pydantic import Field

from askless.core.fields import Line, Period
from askless_engines.data.instrument import Name


class SessionsRequest(Period):
    screener: Name = Field(examples=["phq9"])
    pool: tuple[Name, ...] = Field((), max_length=20)
    """Earlier datasets whose rows join the sessions'."""
    instrument: Name | None = None
    """A version of the screener's instrument; by default its own. Items it adds are blank."""
    name: Line | None = None
