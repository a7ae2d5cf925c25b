import unicodedata
from datetime import datetime
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from askless.core.caller import DEFAULT_SITE, StaffRole
from askless.core.fields import Line
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen

MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 256
MIN_DISTINCT_CHARACTERS = 5


def normalize_username(username: str) -> str:
    """Fold case and strip spaces: phones capitalize the first letter and append a space."""
    return unicodedata.normalize("NFKC", username).strip().casefold()


class AccountUpdate(Frozen):
    name: Line
    """Alerts and reviews are recorded under it."""
    role: StaffRole
    site: Name = DEFAULT_SITE


class AccountRequest(AccountUpdate):
    username: Annotated[Line, AfterValidator(normalize_username)]


class NewPassword(Frozen):
    password: str = Field("", repr=False)
    repeated: str = Field("", repr=False)

    @model_validator(mode="after")
    def _validate_password(self) -> Self:
        if not MIN_PASSWORD_LENGTH <= len(self.password) <= MAX_PASSWORD_LENGTH:
            raise ValueError(
                f"Choose a password of {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters"
            )
        if len(set(self.password)) < MIN_DISTINCT_CHARACTERS:
            raise ValueError("That password is too easy to guess. Try a few unrelated words")
        if self.password != self.repeated:
            raise ValueError("The two passwords differ. Type them again")
        return self


class Account(BaseModel):
    id: str
    username: str
    name: str
    role: StaffRole
    site: str
    has_password: bool
    created_at: datetime
    disabled_at: datetime | None
    issuer: str | None  # None for an account that uses a password
    ehr_url: str | None


class Credentials(NamedTuple):
    id: str
    password_hash: str


class Link(BaseModel):
    """A one-time link that sets a password."""

    path: str
    expires_at: datetime
