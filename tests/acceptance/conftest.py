"""Fixtures that check the documented figures on real responses, through the HTTP API."""

from functools import cache

import pytest

from askless.core.settings import Settings
from tests.harness import assert_success, run_service
from tests.reference import get_reference_path, load_reference_instrument


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    """Run one SQLite service for a module, because the figures do not depend on the database."""
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"))
    with run_service(settings) as service, service.run_worker():
        yield service.create_staff_client("admin")


@pytest.fixture(scope="module")
def upload_reference(admin):
    @cache
    def upload_rows(name, start=None, stop=None, step=None, *, keep=(), row_filter=None):
        """Upload a reference file with its instrument, and return the dataset's id.

        `row_filter` selects rows by their list of cells, and `start:stop:step` slices those.
        """
        header, *rows = get_reference_path(name).read_text().splitlines()
        if row_filter:
            rows = [row for row in rows if row_filter(row.split(","))]
        instrument = load_reference_instrument(name)
        if instrument.items:
            assert_success(admin.post("/v1/instruments", json=instrument.model_dump(mode="json")))
        content = "\n".join([header, *rows[start:stop:step]])
        return admin.create_dataset(content, instrument.id, {"keep": keep} if keep else None)

    return upload_rows


@pytest.fixture(scope="module")
def run_simulation(admin):
    def get_simulation_result(calibration, dataset_id, **options):
        request = {"calibration": calibration["id"], "dataset": dataset_id} | options
        return admin.run_study("simulation", **request)["result"]

    return get_simulation_result
