"""The configuration of single sign-on, which comes from the settings or from the console."""

from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from askless.core.caller import DEFAULT_SITE, StaffRole
from askless.core.ehrs import normalize_base_url
from askless.core.fields import Line
from askless_engines.data.instrument import Name
from askless_engines.frozen import Frozen

MAX_RULES = 200
MAX_SECRET_LENGTH = 2000


def _validate_issuer(issuer: str) -> str:
    """Return `issuer` unchanged, because OpenID Connect compares it exactly."""
    try:
        normalize_base_url(issuer)
    except ValueError:
        raise ValueError("Give a URL like https://id.example, with no password or query") from None
    return issuer


def _validate_secret(secret: SecretStr) -> SecretStr:
    if len(secret) > MAX_SECRET_LENGTH or not secret.get_secret_value().isprintable():
        raise ValueError(f"Give at most {MAX_SECRET_LENGTH} printable characters")
    return secret


class AccessRule(Frozen):
    """Gives `role` at `site` to a user whose `claim` is `value`, or is a list that holds it."""

    claim: Line
    value: Line
    role: StaffRole
    site: Name = DEFAULT_SITE


class IdentityProvider(Frozen):
    issuer: Annotated[Line, AfterValidator(_validate_issuer)]
    client_id: Line
    client_secret: Annotated[SecretStr, AfterValidator(_validate_secret)] | None = None
    """None for a public client."""
    scope: Line = "openid profile email"
    rules: tuple[AccessRule, ...] = Field((), max_length=MAX_RULES)
    """The first that matches applies. A user who matches none has no access."""
    allow_passwords: bool = True
