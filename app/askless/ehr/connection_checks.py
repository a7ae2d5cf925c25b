"""The connection test of a registered EHR. It reads and writes no patient's data."""

import re

from askless.core.ehrs import Ehr
from askless.core.settings import Settings
from askless.ehr.client import WRITTEN_TYPES, EhrClient, SmartConfiguration, open_ehr_client
from askless.ehr.signing import SigningKey
from askless.oauth.client import CheckResult
from askless.oauth.errors import UpstreamError

_SYSTEM_SCOPE = re.compile(r"system/(?P<type>\w+|\*)\.(?P<permissions>[a-z]+|\*)")


async def check_connection(ehr: Ehr, key: SigningKey, settings: Settings) -> list[CheckResult]:
    async with open_ehr_client(ehr, key, settings) as client:
        try:
            configuration = await client.fetch_configuration()
        except UpstreamError as error:
            return [CheckResult("SMART discovery", error.detail)]
        return [
            CheckResult("SMART discovery"),
            CheckResult("Launch endpoints", configuration.find_launch_error()),
            CheckResult("Write-back credentials", await _find_token_error(client, configuration)),
        ]


async def _find_token_error(client: EhrClient, configuration: SmartConfiguration) -> str | None:
    try:
        token = await client.fetch_backend_token(configuration)
    except UpstreamError as error:
        return error.detail
    if token.scope is None:  # OAuth may omit it when it is as requested
        return None
    missing = [name for name in WRITTEN_TYPES if not _can_write(token.scope, name)]
    return (
        f"The granted scopes cannot create and update {' or '.join(missing)}." if missing else None
    )


def _can_write(scope: str, resource_type: str) -> bool:
    matches = filter(None, map(_SYSTEM_SCOPE.fullmatch, scope.split()))
    granted = {match["permissions"] for match in matches if match["type"] in (resource_type, "*")}
    return bool(granted & {"write", "*"}) or {"c", "u"} <= set("".join(granted))
