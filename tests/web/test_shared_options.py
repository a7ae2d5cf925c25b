"""The instrument editor's shared lists of options."""

import pytest
from playwright.sync_api import expect

from askless.web.forms.instrument import MAX_OPTION_LISTS, InstrumentForm
from askless.web.forms.instrument_actions import apply_action
from askless_engines.data.instrument import Instrument, Item, Option
from tests.harness import assert_success
from tests.web.browser import check_page, click_button


def build_instrument(*first_labels):
    """Return an instrument with an item for each label. Equal labels give equal options."""
    items = [
        Item(
            id=f"q{index}",
            text="?",
            options=[Option(value=0, label=label), Option(value=1, label="B")],
        )
        for index, label in enumerate(first_labels)
    ]
    return Instrument(id="mood", title="Mood", items=items)


def collect_errors(form):
    with form.capture_errors():
        form.build_instrument()
    return form.errors


def list_first_labels(form):
    return "".join(item.options[0].label for item in form.build_instrument().items)


def test_edit_of_a_shared_list_changes_only_its_items():
    form = InstrumentForm.from_instrument(build_instrument(*"XYZYX"))
    assert (form.option_list_count, list_first_labels(form)) == (2, "XYZYX")
    form.data["option_lists.1.options._"] = ["0 = W\n1 = B"]
    assert list_first_labels(form) == "XWZWX"
    assert list_first_labels(apply_action(form, "up-1")[0]) == "WXZWX"


def test_options_beyond_the_list_limit_stay_with_their_items():
    instrument = build_instrument(*map(str, [*range(MAX_OPTION_LISTS + 2)] * 2))
    form = InstrumentForm.from_instrument(instrument)
    assert (form.option_list_count, form.build_instrument()) == (MAX_OPTION_LISTS, instrument)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("option_lists.0.options._", "0 = Only one"),
        ("option_lists.0.options._", "No\nYes"),
        ("option_lists.0.codes", "0 = yes"),
        ("items.1.option_list", "7"),
        ("new_language", "es"),
    ],
)
def test_error_is_attached_to_the_control_that_caused_it(name, text):
    form = InstrumentForm.from_instrument(build_instrument(*"XX"))
    form.data[name] = [text]
    assert list(collect_errors(form)) == [name]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_options_are_typed_and_translated_once(admin_page, admin):
    page = admin_page
    page.goto("/admin/instruments/new/blank")
    page.get_by_label("Short name").fill("mood")
    page.get_by_label("Title").fill("Mood check")
    page.get_by_label("Question").fill("Sad")
    for index, question in enumerate(("Tired", "Working"), start=1):
        click_button(page, "Add an item")
        page.locator(f"#item-{index}").get_by_label("Question").fill(question)
    own_options = page.locator("#item-2").get_by_label("Its own options", exact=True)
    expect(own_options).to_be_hidden()
    page.locator("#item-2").get_by_label("Options", exact=True).select_option(label="Its own")
    own_options.fill("0 = No\n1 = Yes")
    page.get_by_label("Shared list 1", exact=True).fill("0 = Never\n1 = Often")
    page.get_by_text("Add a translation").click()
    page.get_by_label("Language of the wording so far").fill("en")
    page.get_by_label("Language to add").fill("es")
    click_button(page, "Add the language")
    page.get_by_label("Shared list 1 (es)").fill("0 = Nunca\n1 = A menudo")
    click_button(page, "Add a shared list")
    expect(page.get_by_label("Shared list 2 (en)")).to_be_visible()
    page.get_by_text("3. Working").click()
    check_page(page, "instrument-editor-shared")
    click_button(page, "Save the instrument")
    expect(page.get_by_text("The instrument is saved.")).to_be_visible()

    items = assert_success(admin.get("/v1/instruments/mood"))["items"]
    shared_label = {"en": "Never", "es": "Nunca"}
    labels = [item["options"][0]["label"] for item in items]
    assert labels == [shared_label, shared_label, {"en": "No"}]
