"""The identity and role on whose behalf a transaction runs."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

StaffRole = Literal["admin", "clinic"]
Role = Literal[StaffRole, "patient"]

DEFAULT_SITE = "default"


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
    site: str = DEFAULT_SITE  # for new sessions; an administrator can access every site
    session_id: str | None = None  # the one session that a patient's token answers
    tablet_since: datetime | None = None  # when a token was issued, if it locks when idle
    is_retired: bool = False  # the token can only raise alerts


SYSTEM = Caller("system", "Askless", "admin")
COMMAND_LINE = Caller("command-line", "Command line", "admin")
