"""Searching responses and Observations."""

import pytest

from askless.fhir import result_search
from tests.fhir.form_filler import (
    STORE_PATH,
    assert_error_outcome,
    build_standard_response,
    list_resources,
    post_resource,
    search_resources,
)
from tests.harness import assert_success

TOTAL = "http://loinc.org|44261-6"
MRN = {"identifier": {"system": "urn:mrn", "value": "a,b"}}


@pytest.fixture
def history(clinic):
    """Store responses with the totals 1 to 5, in that order."""
    for total, subject, authored in [
        (1, {"reference": "Patient/7"}, "2025-12-31T23:30:00-02:00"),
        (2, {"reference": "Patient/7"}, "2025-06-01"),
        (3, {"reference": "Patient/70"}, "2026-02-28T10:00:00.5Z"),
        (4, {"reference": "https://ehr.example/fhir/Patient/7"}, "2026-03-01T00:00:00Z"),
        (5, MRN, "2026-03-01T00:00:00Z"),
    ]:
        values = [1] * total + [0] * (9 - total)
        response = build_standard_response(values, subject=subject, authored=authored)
        assert_success(post_resource(clinic, STORE_PATH, response), 201)


def list_totals(api, **parameters):
    found = search_resources(api, "Observation", **{"code": TOTAL} | parameters)
    return [each["valueQuantity"]["value"] for each in found]


def test_parameters_select_and_order(clinic, history):
    for parameters, expected in [
        ({}, [5, 4, 3, 2, 1]),
        ({"_sort": "date", "_count": 2}, [2, 1, 3, 4, 5]),
        ({"_sort": "-date", "_count": 1}, [5, 4, 3, 1, 2]),
        ({"patient": "7"}, [2, 1]),
        ({"subject": "Patient/7,70"}, [3, 2, 1]),
        ({"patient": ["7", "70"]}, []),
        ({"patient": "https://ehr.example/fhir/Patient/7"}, [4]),
        ({"patient:identifier": r"urn:mrn|a\,b"}, [5]),
        ({"subject:identifier": r"a\,b"}, [5]),
        ({"patient:identifier": r"|a\,b"}, []),
        ({"date": "2025"}, [2]),
        ({"date": "2026-02"}, [3]),
        ({"date": ["gt2025-06-01", "le2026-02-28"]}, [3, 1]),
        ({"date": "lt2026-01-01T02:30 01:00"}, [2]),
        ({"date": "2026-02-28T10:00:00Z"}, [3]),
        ({"date": "ge2026-03", "category": "survey", "status": "final"}, [5, 4]),
        ({"category": "laboratory"}, []),
        ({"code": "urn:other|44261-6"}, []),
        ({"code": "70274-6,44261-6", "patient": "70"}, [3]),
    ]:
        assert list_totals(clinic, **parameters) == expected, parameters


def test_pages_hold_every_match_once(clinic, history, monkeypatch):
    complete = assert_success(clinic.get("/fhir/Observation?patient=7"))
    assert complete["total"] == len(complete["entry"]) == 24
    expected = [entry["resource"] for entry in complete["entry"]]
    assert search_resources(clinic, "Observation", patient="7", _count=5) == expected
    monkeypatch.setattr(result_search, "MAX_SCANNED_SESSIONS", 2)
    assert list_totals(clinic) == [5, 4, 3, 2, 1]
    assert "total" not in assert_success(clinic.get(f"/fhir/Observation?code={TOTAL}"))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_responses_are_searched_within_site_and_audited(service, admin, clinic, history):
    other = clinic.start_session("gad7", subject="Patient/7")

    def list_ids(api=clinic, **parameters):
        return [each["id"] for each in search_resources(api, "QuestionnaireResponse", **parameters)]

    (found,) = list_ids(patient="7", code=TOTAL, authored="2026")
    listed = [entry["resource"] for entry in list_resources(admin, "audit?action=session.list")]
    assert listed == [found]
    assert (
        list_ids(status="in-progress")
        == list_ids(questionnaire="Questionnaire/gad7")
        == [other["id"]]
    )
    south = service.create_staff_client("clinic", site="south")
    assert list_ids(south, patient="7") == list_totals(south) == []
    for resource_type, count in (("QuestionnaireResponse", 1), ("Observation", 12)):
        posted = clinic.post(
            f"/fhir/{resource_type}/_search?patient=7", data={"date": ["ge2026", "le2026"]}
        )
        assert assert_success(posted)["total"] == count


@pytest.mark.parametrize("backend", ["sqlite"])
def test_unsupported_or_invalid_parameter_is_rejected(clinic):
    queries = """patient.name=x patient:missing=true code:text=x patinet=7 patient= patient=,
        patient=%00 date=2026-13 date=ne2026 date=0001 date=2026,2027
        _sort=code _after=x _count=-1"""
    for query in queries.split():
        for resource_type in ("Observation", "QuestionnaireResponse"):
            assert_error_outcome(clinic.get(f"/fhir/{resource_type}?{query}"), 400)
            assert_error_outcome(clinic.post(f"/fhir/{resource_type}/_search", content=query), 400)
