"""Field types that several features' requests share."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, StringConstraints
from sqlalchemy import ColumnElement

from askless_engines.frozen import Frozen

Line = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$"
    ),
]
Note = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=2_000, pattern=r"^[^\x00]*$"),
]


# The HTML standard's valid address, without `?`, which could start an encoded word in a header.
_MAIL_ADDRESS = re.compile(
    r"[\w!#$%&'*+/=^`{|}~-]+(\.[\w!#$%&'*+/=^`{|}~-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*",
    re.ASCII | re.IGNORECASE,
)


def _validate_mail_address(address: str) -> str:
    if not _MAIL_ADDRESS.fullmatch(address):
        raise ValueError("Give an e-mail address like name@example.org")
    return address


MailAddress = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=254),
    AfterValidator(_validate_mail_address),
]


def _reject_number(value: object) -> object:
    """Reject a number, which pydantic would read as a Unix time."""
    if isinstance(value, int | float) or (isinstance(value, str) and "-" not in value[1:]):
        raise ValueError("Give a date like 2027-01-31")
    return value


Day = Annotated[date, BeforeValidator(_reject_number)]


class Period(Frozen):
    since: Day | None = None
    """The first day, in UTC."""
    until: Day | None = None
    """The last day, in UTC."""

    def build_filter(self, timestamp: ColumnElement[datetime]) -> ColumnElement[bool]:
        """Return the condition that `timestamp` falls in this period."""
        first = datetime.combine(self.since or date(1970, 1, 1), time.min, UTC)
        last = datetime.combine(self.until or date(9000, 1, 1), time.max, UTC)
        return timestamp.between(first, last)
