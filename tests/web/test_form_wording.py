"""Forms take rates as percentages, and messages name the controls that the pages have."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import askless
import askless_engines
from askless.web.forms.calibration import CalibrationForm
from askless.web.forms.instrument import InstrumentForm
from askless.web.forms.study import REQUEST_MODELS, StudyForm
from askless.web.labels import format_label, format_message
from askless.web.rendering import templates
from askless_engines.data.instrument import Instrument, Item, Option
from tests.harness import assert_success
from tests.synthetic import format_as_csv, generate_phq9_answers
from tests.web.browser import click_button, click_link

OPTIONS = (Option(value=0, label="No"), Option(value=1, label="Yes"))
INSTRUMENT = Instrument(id="mood", title="Mood", items=[Item(id="a", text="A", options=OPTIONS)])
DATASET = SimpleNamespace(id="responses", kept=())


@pytest.fixture
def backend():
    return "sqlite"


def build_study_form(kind, **texts):
    form = StudyForm(kind, DATASET, INSTRUMENT, {})
    form.data |= {name: [text] for name, text in texts.items()}
    return form


def list_controls():
    forms = [*map(build_study_form, REQUEST_MODELS), CalibrationForm(INSTRUMENT, DATASET)]
    return [control for form in forms for control in form.controls.values()]


def test_every_rate_is_a_percentage():
    percent_controls = [control for control in list_controls() if control.kind == "percent"]
    assert {control.name.rpartition(".")[2] for control in percent_controls} == {
        *("prevalence", "prevalences", "sensitivities", "min_sensitivity", "test_share", "cp"),
        *("max_miss_rate", "max_false_alarm_rate", "certainty"),
    }
    for control in percent_controls:
        assert control.label.endswith(" (%)")
        assert not re.search(r"\b0 to 1\b", control.hint)


def test_study_form_converts_percentages():
    form = build_study_form(
        "short_form", outcome="case", min_sensitivity="90", prevalences="7, 12.5%"
    )
    assert form.get_text("sensitivities") == "50, 80, 90"
    request = form.build_request()
    assert (request.min_sensitivity, request.prevalences) == (0.9, (0.07, 0.125))


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        ("classifiers", "validation.test_share", "0.2", "greater than or equal to 5%."),
        ("short_form", "prevalences", "5, 100", "less than 100%."),
    ],
)
def test_limit_of_a_rate_is_stated_as_a_percentage(kind, name, text, message):
    form = build_study_form(kind, outcome="case", **{name: text})
    with form.capture_errors():
        form.build_request()
    assert form.errors[name].endswith(message)


def test_field_in_a_message_is_labelled_like_its_control():
    """The forms' own modules are skipped, since their docstrings name controls."""
    sources = (
        path.read_text("utf-8")
        for package in (askless, askless_engines)
        for path in Path(package.__file__).parent.rglob("*.py")
        if path.parent.name != "forms"
    )
    mentioned = {name for source in sources for name in re.findall(r"`(\w+_\w+)`", source)}
    controls = [*list_controls(), *InstrumentForm.create_blank().controls.values()]
    labels_by_key = {}
    for control in controls:
        labels_by_key.setdefault(control.name.rpartition(".")[2], []).append(control.label)
    mismatches = {
        key: labels
        for key, labels in labels_by_key.items()
        if key in mentioned and not any(label.startswith(format_label(key)) for label in labels)
    }
    assert mismatches == {}


@pytest.mark.parametrize(
    "name", ["mapping", "columns", "values", "missing", "keep", "independent_rows", "changes"]
)
def test_mapping_field_is_labelled_like_the_upload_page(name):
    source, _, _ = templates.loader.get_source(templates, "console/upload_preview.html")
    assert format_label(name) in source


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Put it in `always_ask`.", "Put it in <i>Items that every patient is asked</i>."),
        ("Or set `allow_skipped_alerts`.", "Or accept that risk on the Publish page."),
        ("Or set `benchmarks` to false.", "Or untick <i>Benchmarks</i>."),
        ("Set `reverse` to true.", "Tick <i>Reverse its score</i>."),
        ("Name it in the mapping's `keep`.", "Name it in <i>Other columns to keep</i>."),
    ],
)
def test_api_instruction_is_rewritten_for_the_pages(message, expected):
    assert format_message(message) == expected


def test_test_on_other_responses_starts_from_the_validation_part(admin_page, admin, worker):
    page = admin_page
    dataset_id = admin.create_dataset(format_as_csv(generate_phq9_answers(400)))
    parts, other_parts = (
        assert_success(admin.post(f"/v1/datasets/{dataset_id}/split", json={"seed": seed}))
        for seed in (1, 2)
    )
    calibration = admin.run_calibration(parts["calibration"]["id"], engine="curtailment")
    page.goto(f"/admin/calibrations/{calibration['id']}")
    click_link(page, "Test on other responses")
    expect(page.get_by_label("Dataset")).to_have_value(parts["validation"]["id"])
    click_button(page, "Continue")
    page.get_by_text("More options").click()
    page.get_by_label("Prevalence (%)").fill("12.5")
    click_button(page, "Run the study")
    expect(page.get_by_label("Options that were set")).to_contain_text("12.5%")
    page.goto("/admin/studies")
    expect(page.locator("tbody")).to_contain_text("Prevalence: 12.5%")

    # Without a validation part nothing is selected, since the latest dataset may be in-sample.
    assert admin.delete(f"/v1/datasets/{parts['validation']['id']}").is_success
    page.goto(f"/admin/studies/new?kind=simulation&calibration={calibration['id']}")
    expect(page.get_by_label("Dataset")).to_have_value("")
    expect(page.locator(f"option[value='{other_parts['validation']['id']}']")).to_have_count(1)
