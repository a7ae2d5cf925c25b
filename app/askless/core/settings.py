"""The operator's settings, read from `ASKLESS_*` environment variables."""

from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from askless.core.ehrs import Ehr
from askless.core.fields import MailAddress
from askless.core.identity_providers import IdentityProvider


def _split_commas(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _validate_database_url(url: str) -> str:
    with suppress(ArgumentError, ValueError):  # their messages may quote the password
        if make_url(url).get_backend_name() in ("postgresql", "postgres"):
            return url
    raise ValueError("Give postgresql://USER:PASSWORD@HOST/NAME, with any @ in the password as %40")


def _reject_conflicts(ehrs: tuple[Ehr, ...]) -> tuple[Ehr, ...]:
    for first, second in combinations(ehrs, 2):
        if first.conflicts_with(second):
            raise ValueError(f"{first.name!r} and {second.name!r} share a `name` or `base_url`")
    return ehrs


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ASKLESS_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=lambda: user_data_path("askless"))
    database_url: Annotated[str, AfterValidator(_validate_database_url)] | None = Field(
        None, repr=False
    )
    database_timeout_seconds: float = Field(20, ge=1, le=3600)
    public_url: HttpUrl | None = None

    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)] = ()
    staff_requests_per_minute: int = Field(240_000, ge=1)
    patient_requests_per_minute: int = Field(1_200, ge=1)
    stranger_requests_per_minute: int = Field(1_200, ge=1)

    webhooks_allow_private: bool = False
    alert_reminder_minutes: float = Field(30, gt=0, le=60 * 24 * 365)

    smtp_host: str | None = None
    smtp_port: int = Field(587, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_username: str | None = None
    smtp_password: SecretStr | None = None
    smtp_from: MailAddress | None = None

    ehrs: Annotated[tuple[Ehr, ...], AfterValidator(_reject_conflicts)] = ()
    sign_on: IdentityProvider | None = None

    retention_days: float | None = Field(None, gt=0, le=100 * 365)
    session_idle_hours: float = Field(72, gt=0, le=24 * 365)
    late_alert_days: float = Field(30, gt=0, le=365)
    tablet_idle_minutes: float = Field(5, gt=0, le=24 * 60)
    sign_in_idle_minutes: float = Field(30, gt=0, le=12 * 60)

    worker_jobs: int = Field(2, ge=1, le=64)
    job_memory_mb: int = Field(4096, ge=1)
    job_lease_seconds: float = Field(30, gt=0)
    max_queued_jobs: int = Field(100, ge=1)
    dask_scheduler: str | None = None

    @model_validator(mode="after")
    def _validate_smtp(self) -> Self:
        if self.smtp_host and not (self.smtp_from and self.public_url):
            raise ValueError("ASKLESS_SMTP_HOST needs ASKLESS_SMTP_FROM and ASKLESS_PUBLIC_URL")
        if bool(self.smtp_username) != bool(self.smtp_password):
            raise ValueError("Set ASKLESS_SMTP_USERNAME and ASKLESS_SMTP_PASSWORD together")
        if self.smtp_password and self.smtp_security == "none":
            raise ValueError("ASKLESS_SMTP_SECURITY=none would send the password unencrypted")
        return self
