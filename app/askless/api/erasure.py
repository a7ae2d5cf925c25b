"""The REST routes of erasure, of a subject or a dataset."""

from askless.erasure import service
from askless.erasure.errors import (
    UnacknowledgedAlertsError,
)
from askless.erasure.schemas import Erased, SubjectErasure
from askless.http.declarations import declare_errors
from askless.http.path_parameters import DatasetId
from askless.http.routing import Admin, create_api_router
from askless.jobs.errors import ResourceLimitError
from askless.sessions.errors import SubjectAtSeveralSitesError, SubjectInSeveralSystemsError
from askless.sites.errors import SiteNotFoundError

router = create_api_router("/v1", "Erasure")


@router.post("/erasures")
@declare_errors(
    SiteNotFoundError,
    SubjectAtSeveralSitesError,
    SubjectInSeveralSystemsError,
    UnacknowledgedAlertsError,
    ResourceLimitError,
)
async def erase_subject(context: Admin, request: SubjectErasure) -> Erased:
    """Erase a subject's sessions, alerts and dataset rows. It cannot be undone."""
    return await context.offload(service.erase_subject, request)


@router.delete("/datasets/{dataset_id}")
@declare_errors(ResourceLimitError)
async def erase_dataset(context: Admin, dataset_id: DatasetId) -> Erased:
    """Erase a dataset and every dataset that copied its rows. Calibrations and studies remain."""
    return await context.offload(service.erase_dataset, dataset_id)
