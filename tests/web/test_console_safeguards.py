"""The console's protections against unintended changes, over plain HTTP."""

import re
from functools import partial

import pytest

from askless.screeners.schemas import ScreenerFilter
from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.instrument_actions import build_next_version
from askless_engines.data.instrument import Instrument
from askless_engines.latent.drift import MIN_SESSIONS
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import UPLOAD
from tests.web.sample_files import generate_outcome_csv

CSV = format_as_csv(generate_phq9_answers(50))


def submit_upload(forms, content=CSV, **fields):
    return forms.submit(UPLOAD, {"file": ("a.csv", content)}, **{"instrument": "phq9"} | fields)


def read_preview_digests(preview):
    """Return the digests that a preview's form submits."""
    return dict(re.findall(r'name="(source|approval)" value="([^"]+)"', preview.text))


def test_upload_saves_only_previewed_content(admin_forms, admin):
    digests = read_preview_digests(submit_upload(admin_forms))
    for changed in ({"content": format_as_csv(generate_phq9_answers(60))}, {"skip_rows": "2"}):
        assert "You changed something" in submit_upload(admin_forms, **digests, **changed).text
    assert assert_success(admin.get("/v1/datasets"))["items"] == []
    assert submit_upload(admin_forms, **digests).status_code == 303
    assert assert_success(admin.get("/v1/datasets"))["items"][0]["rows"] == 50


@pytest.mark.parametrize("backend", ["sqlite"])
def test_mapping_is_reset_when_file_changes(admin_forms):
    digests = {
        "source": read_preview_digests(submit_upload(admin_forms))["source"],
        "skip_rows": "2",
    }
    assert "<strong>49</strong>" in submit_upload(admin_forms, **digests).text
    assert (
        "<strong>60</strong>"
        in submit_upload(admin_forms, format_as_csv(generate_phq9_answers(60)), **digests).text
    )
    empty = submit_upload(admin_forms, "")
    assert (empty.status_code, "empty" in empty.text) == (422, True)


def test_skippable_alert_requires_acceptance(admin_forms, admin):
    form = {"aim": "cutoffs", "rule": "bounds", "engine": "fixed", "target.cutoffs": "10"}
    created = admin_forms.submit("/admin/calibrations/new?instrument=phq9", **form)
    publish_path = f"{created.headers['location']}/publish"
    response = admin_forms.submit(publish_path, name="risky")
    assert (response.status_code, "without asking “Thoughts that" in response.text) == (
        422,
        True,
    )
    assert admin.get("/v1/screeners/risky").status_code == 404
    assert (
        admin_forms.submit(publish_path, name="risky", allow_skipped_alerts="on").status_code == 303
    )
    assert admin_forms.submit("/admin/screeners/risky", full_form_share="5").status_code == 303
    assert assert_success(admin.get("/v1/screeners/risky"))["full_form_share"] == 0.05


def test_calibration_form_ignores_unselected_controls(admin_forms, admin):
    dataset = admin.create_dataset(generate_outcome_csv(), mapping={"keep": ["diagnosis"]})
    form = {
        **{"aim": "outcome", "target.outcome": "diagnosis", "target.cutoffs": "10"},
        **{"rule": "bounds", "stopping.max_miss_rate": "5", "stopping.certainty": "nonsense"},
        **{"engine": "tree", "options.tree.max_depth": "99", "options.lscat.classes": "0"},
        "always_ask": "phq9",
    }
    path = f"/admin/calibrations/new?dataset={dataset}"
    response = admin_forms.submit(path, **form)
    assert re.findall(r'id="([^"]+)-error"', response.text) == ["options.tree.max_depth"]
    created = admin_forms.submit(path, **form | {"options.tree.max_depth": "4"})
    calibration = assert_success(admin.get(created.headers["location"].replace("/admin", "/v1")))
    assert (calibration["target"]["outcome"], calibration["target"]["cutoffs"]) == ("diagnosis", [])
    assert (calibration["options"]["max_depth"], calibration["stopping"]["max_miss_rate"]) == (
        4,
        None,
    )


@pytest.mark.parametrize("backend", ["sqlite"])
def test_monitoring_page_shows_drift_advice(admin_forms, admin):
    monitoring_path, advice = "/admin/screeners/phq9/watch", "Make a dataset from its sessions"
    assert advice not in admin_forms.get(monitoring_path).text
    for _ in range(MIN_SESSIONS):
        admin.complete_session(admin.start_session(), 3)
    assert advice in admin_forms.get(monitoring_path).text
    assert admin_forms.get(f"{monitoring_path}/figures/unknown.svg").status_code == 404


def test_duplicate_instrument_id_is_rejected(admin_forms):
    item = {"items.0.id": "a", "items.0.text._": "A", "items.0.options._": "0=No\r\n1=Yes"}
    response = admin_forms.submit(
        "/admin/instruments", id="phq9", item="", **item, **{"title._": "T"}
    )
    assert (response.status_code, "Another instrument has this name" in response.text) == (
        422,
        True,
    )


def test_changed_scoring_rejects_original_loinc(admin_forms, admin):
    original = Instrument.model_validate(assert_success(admin.get("/v1/instruments/phq9")))
    edit = build_next_version(original).model_copy(update={"items": original.items[1:]})
    page = admin_forms.submit("/admin/instruments", **InstrumentForm.from_instrument(edit).data)
    assert re.findall(r'id="([^"]+)-error"', page.text) == ["total_loinc"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_downloaded_report_marks_skippable_alert_item(admin_forms):
    form = {"aim": "cutoffs", "rule": "bounds", "engine": "fixed", "target.cutoffs": "10"}
    created = admin_forms.submit("/admin/calibrations/new?instrument=phq9", **form)
    badges = re.compile(r">(Always asked|Can be skipped)</span>")
    report = admin_forms.get(f"{created.headers['location']}/report.html")
    assert badges.findall(report.text) == ["Can be skipped"]
    assert badges.findall(admin_forms.get("/admin/instruments/phq9").text) == ["Always asked"]


def test_erasure_preview_lists_unreviewed_sessions_and_is_audited(admin_forms, admin):
    negative_id, alerted_id = (
        admin.complete_session(admin.start_session(subject="7"), phq9=value)["id"]
        for value in (0, 2)
    )
    page = admin_forms.submit("/admin/erasure", subject="7").text
    assert "2 sessions at default" in page
    assert (alerted_id in page, negative_id in page) == (True, False)
    assert "session.list" in admin_forms.get(f"/admin/audit?resource={negative_id}").text


def test_new_screener_name_is_checked_across_pages(admin_forms, admin, monkeypatch):
    monkeypatch.setattr(
        "askless.web.forms.choices.ScreenerFilter", partial(ScreenerFilter, limit=1)
    )
    publish_path = f"/admin/calibrations/{admin.start_session()['calibration']}/publish"
    for name in ("gad7", "phq9"):
        assert "A screener has this name" in admin_forms.submit(publish_path, name=name).text


@pytest.mark.parametrize("backend", ["sqlite"])
def test_band_summary_rates_name_their_cutoff(admin_forms, admin, worker):
    dataset = admin.create_dataset(format_as_csv(generate_phq9_answers(300)))
    calibration = admin.run_calibration(dataset, (5, 10), engine="curtailment")
    assert "Missed cases at 5<" in admin_forms.get(f"/admin/calibrations/{calibration['id']}").text
