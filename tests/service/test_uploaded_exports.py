"""An export of sessions that is uploaded again stays linked to those sessions."""

import csv
import io
from dataclasses import replace
from datetime import timedelta

import pytest

from askless.core.caller import SYSTEM
from askless.core.clock import generate_id, get_current_time
from askless.datasets.overlap import find_shared_sources
from askless.datasets.reading.summary import summarize_responses
from askless.datasets.schemas import Origin
from askless.datasets.storage import load_responses, store_dataset
from askless.erasure.service import enforce_retention
from askless.sessions.tables import sessions
from tests.harness import assert_error_response, assert_success
from tests.reading.writers import write_workbook
from tests.shapes import publish_shape


@pytest.fixture
def session_ids(admin):
    """Create three sessions of two subjects, oldest first."""
    answers = [("007", 1), ("007", 2), ("other", 0)]
    return [
        admin.complete_session(admin.start_session(subject=s), value, phq9=0)["id"]
        for s, value in answers
    ]


def export_sessions(admin, layout="wide"):
    return admin.get("/v1/exports/sessions.csv", params={"layout": layout}).text


def parse_as_spreadsheet(text):
    """Return the rows with digits converted to numbers, and without the first column."""
    rows = csv.reader(io.StringIO(text))
    return [[int(cell) if cell.isdigit() else cell for cell in row[1:]] for row in rows]


def save_unchanged(text, directory):
    return text


def save_with_semicolons(text, directory):
    header, *rows = parse_as_spreadsheet(text)
    output = io.StringIO()
    csv.writer(output, delimiter=";").writerows([map(str.title, header), *sorted(rows, key=str)])
    return output.getvalue().encode("utf-8-sig")


def save_as_workbook(text, directory):
    write_workbook(directory / "sessions.xlsx", {"sessions": parse_as_spreadsheet(text)})
    return directory / "sessions.xlsx"


def load_rows(service, dataset_id):
    with service.database.begin_read() as tx:
        return load_responses(tx, dataset_id)


def pool_with_sessions(admin, *dataset_ids, **period):
    request = {"screener": "phq9", "pool": dataset_ids, **period}
    return admin.post("/v1/datasets/from-sessions", json=request)


def erase_subject(admin, subject):
    return assert_success(admin.post("/v1/erasures", json={"subject": subject}))


def store_unlinked_export(service, admin, **mapping):
    """Store an export as release 0.1.0 did: with `adaptive`, and without `sources`."""
    dataset_id = admin.create_dataset(export_sessions(admin), mapping=mapping)
    rows = replace(load_rows(service, dataset_id), sources=None)
    if "respondent" not in mapping:
        rows = replace(rows, respondents=None)
    summary = summarize_responses(rows)
    assert_success(admin.delete(f"/v1/datasets/{dataset_id}"))
    return store_dataset(service.database, SYSTEM, "old", Origin(kind="upload"), rows, summary).id


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("save", [save_unchanged, save_with_semicolons, save_as_workbook])
def test_export_is_pooled_once_and_erased(service, admin, session_ids, tmp_path, layout, save):
    dataset_id = admin.create_dataset(save(export_sessions(admin, layout), tmp_path))
    pooled = assert_success(pool_with_sessions(admin, dataset_id))
    assert (pooled["rows"], pooled["respondents"]) == (3, 2)
    uploaded, expected = (load_rows(service, each) for each in (dataset_id, pooled["id"]))
    assert dict(zip(uploaded.sources, uploaded.answers.tolist(), strict=True)) == dict(
        zip(expected.sources, expected.answers.tolist(), strict=True)
    )
    assert uploaded.adaptive.all()

    erased = erase_subject(admin, "007")

    assert (erased["dataset_rows"], erased["remaining_rows"]) == (4, [])
    assert list(load_rows(service, dataset_id).sources) == session_ids[2:]


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_export_of_screeners_that_share_item_ids_needs_confirmation(admin, layout):
    for name in ("attention", "wellbeing"):
        publish_shape(admin, name, stopping={"finish_positives": True})
        admin.complete_session(admin.start_session(name), 3)
    admin.complete_session(admin.start_session())
    text = export_sessions(admin, layout)
    problem = assert_error_response(admin.post_dataset(text, "wellbeing"), 422, "several_screeners")
    assert '"attention", "wellbeing"' in problem["detail"].replace(" and ", ", ")
    confirmed = admin.post_dataset(text, "wellbeing", {"keep": ["screener"]})
    assert assert_success(confirmed)["rows"] >= 2
    assert assert_success(admin.post_dataset(text, "phq9"))["rows"] == 1


def test_exported_and_copied_sessions_have_equal_respondents(service, admin, session_ids):
    admin.complete_session(admin.start_session(subject="007", subject_system="urn:a"))
    uploaded = load_rows(service, admin.create_dataset(export_sessions(admin)))
    copied = load_rows(service, assert_success(pool_with_sessions(admin))["id"])
    assert sorted(uploaded.respondents) == sorted(copied.respondents)


def test_pooling_groups_uploaded_rows_by_session_subject(service, admin, session_ids, tmp_path):
    dataset_id = admin.create_dataset(save_as_workbook(export_sessions(admin), tmp_path))
    with service.database.begin_write() as tx:
        oldest = sessions.update().filter_by(id=session_ids[0])
        tx.execute(oldest.values(created_at=get_current_time() - timedelta(days=9)))
    since = str((get_current_time() - timedelta(days=2)).date())
    pooled = assert_success(pool_with_sessions(admin, dataset_id, since=since))
    assert (pooled["rows"], pooled["respondents"]) == (3, 2)


@pytest.mark.settings(retention_days=30)
def test_retention_deletes_uploaded_rows(service, admin, session_ids):
    dataset_id = admin.create_dataset(export_sessions(admin))
    with service.database.begin_write() as tx:
        oldest = sessions.update().filter_by(id=session_ids[0])
        tx.execute(oldest.values(ended_at=get_current_time() - timedelta(days=31)))
    enforce_retention(service.database)
    assert list(load_rows(service, dataset_id).sources) == session_ids[1:]


def test_upload_excludes_erased_sessions(admin, session_ids):
    text = export_sessions(admin)
    erase_subject(admin, "007")
    for path in ("/preview", ""):
        summary = assert_success(admin.post_dataset(text, path_suffix=path))
        excluded = [(each["reason"], each["count"]) for each in summary["left_out"]]
        assert (summary["rows"], excluded) == (1, [("erased", 2)])


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_concatenated_exports_hold_each_session_once(admin, session_ids, layout):
    assert assert_success(admin.post_dataset(export_sessions(admin, layout) * 2))["rows"] == 3


def test_export_of_another_installation_is_not_erased(service, admin, session_ids):
    text = export_sessions(admin)
    for session_id in session_ids:
        text = text.replace(session_id, generate_id())
    dataset_id = admin.create_dataset(text)
    assert assert_success(pool_with_sessions(admin, dataset_id))["rows"] == 6
    erase_subject(admin, "007")
    enforce_retention(service.database)
    assert len(load_rows(service, dataset_id)) == 3


def test_export_overlaps_dataset_of_its_sessions(service, admin, session_ids):
    uploaded = admin.create_dataset(export_sessions(admin))
    collected = assert_success(pool_with_sessions(admin))["id"]
    with service.database.begin_read() as tx:
        assert find_shared_sources(tx, uploaded, collected) == {"sessions"}


@pytest.mark.parametrize("mapping", [{"keep": ["session"]}, {"respondent": "session"}])
def test_earlier_upload_with_session_ids_is_erased(service, admin, session_ids, mapping):
    dataset_id = store_unlinked_export(service, admin, **mapping)
    assert erase_subject(admin, "007")["remaining_rows"] == []
    assert len(load_rows(service, dataset_id)) == 1


def test_unlinked_export_is_reported_and_not_pooled(service, admin, session_ids):
    dataset_id = store_unlinked_export(service, admin)
    part_id = assert_success(admin.post(f"/v1/datasets/{dataset_id}/split"))["validation"]["id"]
    for pooled_id in (dataset_id, part_id):
        assert_error_response(pool_with_sessions(admin, pooled_id), 422, "overlapping_datasets")
    assert erase_subject(admin, "007")["remaining_rows"] == [
        {"dataset": dataset_id, "rows": 3, "reason": "unlinked_export", "column": None}
    ]
    admin.complete_session(admin.start_session(subject="later"))
    assert erase_subject(admin, "later")["remaining_rows"] == []


@pytest.mark.settings(retention_days=30)
def test_unlinked_export_is_reported_after_retention(service, admin, session_ids):
    dataset_id = store_unlinked_export(service, admin)
    with service.database.begin_write() as tx:
        tx.execute(sessions.update().values(ended_at=get_current_time() - timedelta(days=31)))
    enforce_retention(service.database)
    assert [each["dataset"] for each in erase_subject(admin, "007")["remaining_rows"]] == [
        dataset_id
    ]


def test_export_without_session_column_is_unlinked(admin, session_ids):
    text = export_sessions(admin).replace(",session,", ",removed,")
    dataset = assert_success(admin.post_dataset(text))
    assert "no session id" in dataset["warnings"][-1]
    assert erase_subject(admin, "007")["remaining_rows"][0]["dataset"] == dataset["id"]


def test_subjects_of_different_systems_are_different_respondents(admin):
    for system in ("urn:a", "urn:a", "urn:b"):
        admin.complete_session(admin.start_session(subject="1001", subject_system=system))
    assert assert_success(admin.post_dataset(export_sessions(admin)))["respondents"] == 2
