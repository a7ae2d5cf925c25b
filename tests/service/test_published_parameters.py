"""A published item bank, through the HTTP API."""

import pytest

from tests.harness import assert_error_response, assert_success
from tests.synthetic import PHQ9_ITEMS
from tests.web.clients import create_form_client

PARAMETERS = {item_id: {"a": 2.0, "b": [0.5, 1.5, 2.5]} for item_id in PHQ9_ITEMS}
REQUEST = {"instrument": "phq9", "engine": "irt", "target": {"cutoffs": [10]}}


def test_instrument_stands_in_for_dataset(admin, clinic, worker):
    request = REQUEST | {"options": {"parameters": PARAMETERS}}
    calibration = admin.run_job("/v1/calibrations", request)
    assert calibration["model"]["parameters"] == PARAMETERS
    assert (calibration["dataset"], calibration["performance"]) == (None, None)
    report = assert_success(admin.get(f"/v1/calibrations/{calibration['id']}/report"))
    assert [row[0] for row in report["tables"]["sum_to_t_score"]["rows"]] == list(range(28))
    admin.publish_screener("bank", calibration["id"])
    session = clinic.complete_session(clinic.start_session("bank"), 3)
    assert clinic.get_session(session)["decision"]["result"] == "eligible"


def test_mismatched_parameters_fail_request(admin):
    request = REQUEST | {"options": {"parameters": dict(list(PARAMETERS.items())[1:])}}
    assert_error_response(admin.post("/v1/calibrations", json=request), 422, "invalid_parameters")


@pytest.mark.parametrize("backend", ["sqlite"])
def test_console_states_that_untuned_rule_is_exact(service, admin, worker):
    request = REQUEST | {"options": {"parameters": PARAMETERS}}
    calibration = admin.run_job("/v1/calibrations", request)
    page = create_form_client(service, "admin").get(
        f"/admin/calibrations/{calibration['id']}/publish"
    )
    assert "<dt>Stops</dt><dd>Only when certain</dd>" in page.text
