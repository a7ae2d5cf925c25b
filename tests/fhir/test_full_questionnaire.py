"""An instrument's static Questionnaire imports with the same scoring and wording."""

import random

import pytest

from askless.fhir.full_questionnaire import build_full_questionnaire
from askless.fhir.importer import import_questionnaire
from askless_engines.data.instrument import Instrument
from askless_engines.data.score_values import Scorer
from tests.harness import assert_success
from tests.shapes import IF_EXPOSED, SHAPES, build_instrument, build_item
from tests.translations import GARDEN, translate_instrument

NESTED = build_instrument(
    "nested",
    [
        build_item("exposed", range(2), scored=False),
        build_item("often", range(1, 4), enable_when=IF_EXPOSED),
        build_item("score", range(1, 4), enable_when={"item": "often", "values": [3]}),
    ],
    {"id": "scaled", "multiplier": 2.5, "offset": -1},
)
INSTRUMENTS = {name: shape.instrument for name, shape in SHAPES.items()} | {"nested": NESTED}


@pytest.fixture
def backend():
    return "sqlite"


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_import_restores_scores(name):
    original = Instrument.model_validate(INSTRUMENTS[name])
    form = build_full_questionnaire(original, name, "Prefer not to answer")
    imported, generator = import_questionnaire(form, None).instrument, random.Random(0)
    for _ in range(30):
        indices = [generator.randrange(len(item.options)) for item in original.items]
        assert compute_scores(imported, indices) == pytest.approx(compute_scores(original, indices))


def compute_scores(instrument, option_indices):
    pairs = zip(instrument.items, option_indices, strict=True)
    values = {item.id: item.values[index] for item, index in pairs}
    return [each.score for each in Scorer(instrument).evaluate_scores(values)]


def test_form_has_uploaded_translations(admin):
    assert_success(admin.post("/v1/instruments", json=GARDEN))
    translate_instrument(admin, "garden", "fr")
    form = assert_success(admin.get("/fhir/Questionnaire/garden"))
    decline = form["item"][1]["answerOption"][-1]["valueCoding"]["_display"]["extension"][0]
    assert decline["extension"][1]["valueString"] == "Essai été page:decline"
    imported = import_questionnaire(form, None).instrument
    assert imported.title == {"en": "Garden check", "fr": "Essai été title"}
    assert imported.instructions["fr"] == "Essai été instructions"
    assert imported.items[0].text == {"en": "I felt unsafe outdoors", "fr": "Essai été item:a"}
    assert imported.items[0].options[1].label == {"en": "Often", "fr": "Essai été option:a:1"}
