"""Path parameters. Each has its OpenAPI example, and the error for a value that names nothing."""

from typing import Annotated

from fastapi import Path
from pydantic import StringConstraints

from askless.auth.errors import KeyNotFoundError
from askless.calibrations.errors import CalibrationNotFoundError
from askless.core.clock import EXAMPLE_ID
from askless.datasets.errors import DatasetNotFoundError
from askless.http.errors import FigureNotFoundError, TableNotFoundError
from askless.instruments.errors import InstrumentNotFoundError
from askless.schedules.errors import ScheduleNotFoundError
from askless.screeners.errors import PendingPublicationNotFoundError, ScreenerNotFoundError
from askless.sessions.errors import AlertNotFoundError, SessionNotFoundError
from askless.sites.errors import SiteNotFoundError
from askless.studies.errors import StudyNotFoundError
from askless_engines.data.instrument import NAME_PATTERN, Language, Name

_Id = Annotated[Name, Path(examples=[EXAMPLE_ID])]

AlertId = Annotated[_Id, AlertNotFoundError]
CalibrationId = Annotated[_Id, CalibrationNotFoundError]
DatasetId = Annotated[_Id, DatasetNotFoundError]
KeyId = Annotated[_Id, KeyNotFoundError]
PendingCalibrationId = Annotated[_Id, PendingPublicationNotFoundError]
ScheduleId = Annotated[_Id, ScheduleNotFoundError]
SessionId = Annotated[_Id, SessionNotFoundError]
StudyId = Annotated[_Id, StudyNotFoundError]

InstrumentId = Annotated[Name, Path(examples=["phq9"]), InstrumentNotFoundError]
ItemId = Annotated[Name, Path(examples=["phq2"])]
LanguageTag = Annotated[Language, Path(examples=["fr"])]
# The name of a report's table or figure can end in a score's id, so it can exceed a `Name`.
_ReportEntryName = Annotated[str, StringConstraints(pattern=NAME_PATTERN, max_length=128)]
FigureName = Annotated[_ReportEntryName, Path(examples=["item_exposure"]), FigureNotFoundError]
TableName = Annotated[_ReportEntryName, Path(examples=["item_exposure"]), TableNotFoundError]

# A PUT creates the screener or the site, so there the name need not exist.
AnyScreenerName = Annotated[Name, Path(examples=["phq9"])]
AnySiteName = Annotated[Name, Path(examples=["default"])]
ScreenerName = Annotated[AnyScreenerName, ScreenerNotFoundError]
SiteName = Annotated[AnySiteName, SiteNotFoundError]
