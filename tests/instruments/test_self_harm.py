"""Detection of self-harm items, and their alert values. The wording is invented."""

import pytest

from askless.instruments.builtin import builtin_instrument
from askless.instruments.importing.alerts import mark_self_harm_items
from askless.instruments.self_harm import find_self_harm_items
from askless_engines.data.instrument import Instrument

SELF_HARM_TEXT = "Did you think about suicide this month?"


def build_item(text="Question", labels=("No", "Yes"), **fields):
    """Build an item. `labels` is a sequence numbered from 0, or a mapping from value to label."""
    pairs = labels.items() if isinstance(labels, dict) else enumerate(labels)
    options = [{"value": value, "label": label} for value, label in pairs]
    return {"id": "q1", "text": text, "options": options} | fields


def build_instrument(*items):
    return Instrument.model_validate({"id": "test", "title": "Test", "items": items})


def is_detected(**fields):
    return bool(find_self_harm_items(build_instrument(build_item(**fields))))


def mark_item(text=SELF_HARM_TEXT, **fields):
    """Return the item's alert values after marking, and the warnings as one string."""
    result = mark_self_harm_items(build_instrument(build_item(text, **fields)))
    return result.instrument.items[0].alert_values, " ".join(result.warnings)


@pytest.mark.parametrize(
    "text",
    [
        "Any SUICIDAL feelings lately?",
        "Urges to self-harm on school days",
        "Episodes of self injury since spring",
        "Has the idea of harming yourself come up?",
        "My child talks about killing herself",
        "I cut myself when I am upset",
        "Did you burn yourself on purpose, not by accident?",
        "Have you done anything to cause harm to yourself?",
        "I made a plan to end my life",
        "Did you consider taking your own life?",
        "Some days I want to end it all",
        "On waking, I wished that I were dead",
        "It seemed I'd be better off dead",
        "My friends would be better off without me",
        "I don\N{RIGHT SINGLE QUOTATION MARK}t want to be alive any more",
        "I wish I wasn't alive",
        "At night I want to die",
        "Frequent thoughts of death at work",
        "Lately life isn't worth living",
        "I see no reason to go on living",
        "I hope to fall asleep and never wake up",
        "Have you taken an overdose this year?",
        "If you had suicidal thoughts, did you tell a friend?",
        "¿Tuvo ideas suicidas este mes?",
        "¿Ha pensado en quitarse la vida este año?",
        "A veces pienso en hacerme daño",
        "¿Te has hecho daño a propósito?",
        "¿Se ha cortado o lastimado a propósito?",
        "Ganas de lastimarse por la noche",
        "Creo que estaría mejor muerta",
        "¿Ha deseado estar muerto(a) esta semana?",
        "Por la mañana tengo ganas de morirme",
        "Autolesiones desde el verano",
        "He pensado en acabar con mi vida",
        "Siento que no vale la pena vivir",
        "Ya no quiero seguir viviendo",
        "Quisiera dormirme y no despertar",
        "Hatten Sie diese Woche Suizidgedanken?",
        {"en": "Question nine", "es": "¿Pensó en matarse?"},
    ],
    ids=str,
)
def test_wording_is_detected(text):
    assert is_detected(text=text)


@pytest.mark.parametrize(
    "text",
    [
        "Do you take painkillers at night?",
        "I am afraid of dying in hospital",
        "Thoughts about the death of a relative",
        "Have you discussed end of life care?",
        "My feelings are easily hurt",
        "Did you hurt yourself in a fall?",
        "Have you accidentally burned yourself in the kitchen?",
        "I cut myself off from friends",
        "I want to take my life in a new direction",
        "I do not want to live alone",
        "I snooze and do not wake up on time",
        "I want to diet",
        "My hobbies make life worth living",
        "Criticism hurts self-esteem",
        "I feel bad about myself",
        "Did you complete the PHQ-9",
        "If you are thinking about suicide, call the clinic. How did you sleep?",
        "¿Le cuesta cortarse las uñas?",
        "¿Se ha hecho daño en una caída?",
        "Tengo miedo de morir",
        "No quiero vivir en la ciudad",
    ],
)
def test_unrelated_wording_is_not_detected(text):
    assert not is_detected(text=text)


@pytest.mark.parametrize(
    "name",
    [
        "phq9",
        "PHQ-9",
        "phq9_9",
        "phq_09",
        "base_phq9_q9_t1",
        "phqa9",
        "DPQ090",
        "epds_10",
        "bdi2_9",
        "cssrs_3",
        "SuicidePlan",
        "selfharm",
        "thoughts_death",
    ],
)
def test_name_is_detected(name):
    assert is_detected(id=name)
    assert is_detected(aliases=[name])
    assert is_detected(text=f"SURVEY[{name}]")


@pytest.mark.parametrize(
    "name", ["phq9_1", "phq9_total", "phq19", "phq15_9", "q9", "gad7", "DPQ100", "epds_1"]
)
def test_unrelated_name_is_not_detected(name):
    assert not is_detected(id=name)


def test_loinc_code_is_detected():
    assert is_detected(loinc="93246-7")
    assert is_detected(id="44260-8")
    assert not is_detected(loinc="44250-9")


@pytest.mark.parametrize(
    ("names", "second_text", "expected_count"),
    [
        (("phq_8", "phq_9"), "Did you move slowly?", 1),
        (("phq_8", "phq_9"), "phq_9", 2),
        (("phq_8", "epds_10"), "Oletko ajatellut sitä?", 2),
        (("cssrs_2", "cssrs_3"), "Did you work out how?", 2),
    ],
)
def test_wording_overrides_item_number_within_one_scale(names, second_text, expected_count):
    items = [build_item(SELF_HARM_TEXT, id=names[0]), build_item(second_text, id=names[1])]
    assert len(find_self_harm_items(build_instrument(*items))) == expected_count


@pytest.mark.parametrize(("name", "expected_ids"), [("phq9", ["phq9"]), ("gad7", [])])
def test_builtin_instruments(name, expected_ids):
    instrument = builtin_instrument(name)
    assert [item.id for item in find_self_harm_items(instrument)] == expected_ids
    assert mark_self_harm_items(instrument).instrument == instrument


@pytest.mark.parametrize(
    ("labels", "expected_values"),
    [
        ({1: "Yes", 2: "No"}, (1,)),
        ({1: "Sí", 2: "No", 8: "No sabe", 9: "Prefiero no contestar"}, (1,)),
        ({0: "True", 1: "False"}, (0,)),
        (["Daily", "Weekly", "Almost never", "Never"], (0, 1, 2)),
        (["Siempre", "Casi nunca", "Ningún día"], (0, 1)),
        (["Yes", "No, but I used to", "No, never", "Not sure"], (0, 1, 3)),
        (["No more than once", "No control over it", "None"], (0, 1)),
        ({5: "5 = Severe", 3: "3 = Mild", 4: "0=None (not once)"}, (3, 5)),
        (["2 or more times", "1 time", "0 times"], (0, 1)),
        (["Agree", "Neutral", "Disagree", "Strongly disagree"], (0, 1)),
        ({-9: "Refused", -1: "Not applicable", 1: "Never", 2: "Often", 7: "Don't know"}, (2,)),
        (["Not worth living", "No tengo motivos para vivir", "9 = Refused", "No"], (0, 1)),
        ({0: "Never", 7: "Every day"}, (7,)),
        (["I cannot stop thinking about suicide", "I never think about suicide"], (0,)),
        (["None", "Non-specific active suicidal thoughts", "Non-suicidal self-injury"], (1, 2)),
        (["Often", "0-Never", "No - not once", "Non"], (0,)),
        (["No", "No (passive suicidal thoughts)", "No, I never think about suicide"], (1,)),
        (["None", "No suicidal intent", "No plan, passive suicidal thoughts"], (1, 2)),
        (["No suicidal thoughts, plans or intent", "Some thoughts", "A plan"], (1, 2)),
        ([{"en": "Often", "fi": "Usein"}, {"en": "Never", "fi": "Ei koskaan"}], (0,)),
    ],
    ids=str,
)
def test_every_answer_but_negative_and_missing_alerts(labels, expected_values):
    for fields in ({}, {"reverse": True}, {"scored": False}):
        alert_values, warning = mark_item(labels=labels, **fields)
        assert alert_values == expected_values
        assert "'q1' is about suicide or self-harm" in warning


@pytest.mark.parametrize(
    ("values", "fields", "expected_values"),
    [
        ([0, 1], {}, (1,)),
        ([1, 2], {}, (1, 2)),
        ([1, 2, 3, 4], {"scored": False}, (2, 3, 4)),
        ([1, 2, 3, 4], {"reverse": True}, (1, 2, 3)),
        ([-9, 0, 1, 2, 7, 9, 99], {}, (1, 2)),
        ([0, 2, 4, 6, 8, 99], {}, (2, 4, 6, 8)),
        (range(10), {}, tuple(range(1, 10))),
        (range(-2, 3), {}, (-1, 0, 1, 2)),
    ],
    ids=str,
)
def test_unlabelled_values_assume_lowest_score_is_negative(values, fields, expected_values):
    alert_values, warning = mark_item(labels={value: str(value) for value in values}, **fields)
    assert alert_values == expected_values
    assert "Check" in warning


@pytest.mark.parametrize(
    "fields",
    [
        {"labels": ["Once", "Twice", "More often"]},
        {"labels": ["A1", "A2", "A3"], "scored": False},
        {"labels": ["No plan, passive suicidal thoughts", "A plan"]},
        {"labels": ["No suicidal thoughts", "No suicidal intent", "Intent"]},
        {"text": "Risk level", "labels": ["No suicidal ideation/self-harm", "Passive", "Active"]},
        {"text": "Risk level", "labels": ["None (suicidal ideation denied)", "Passive", "Active"]},
        {"labels": ["Active with plan", "Passive", "No suicidal ideation/self-harm"]},
        {"labels": ["Current", "Past", "No (skip to suicidal behavior section)"]},
        {"labels": ["Plan and intent", "No suicidal intent", "No suicidal thoughts"]},
        {"labels": ["Current", "Past", "Never-not once"]},
        {"labels": ["Active", "Passive", "No ideation"]},
        {"labels": ["No ideation", "Passive", "No suicidal intent", "Intent"]},
        {"text": "Risk level", "labels": ["Non-suicidal", "Passive", "Active"]},
        {"labels": ["Active", "Passive", "Non-suicidal"]},
        {"labels": ["Not sure", "Yes", "No (denies suicidal ideation)"]},
        {"text": "I would never kill myself", "labels": ["False", "True"]},
    ],
    ids=str,
)
def test_every_answer_alerts_without_identifiable_negative(fields):
    alert_values, warning = mark_item(**fields)
    assert alert_values == tuple(range(len(fields["labels"])))
    assert "Every answer" in warning


@pytest.mark.parametrize(
    ("labels", "expected_values"),
    [
        (["I do not want to die", "Dark ideas come and go", "I plan to kill myself"], (1, 2)),
        (["Sleep", "Worry", "Suicidal thoughts", "Work", "None"], (2,)),
    ],
)
def test_topic_in_option_labels(labels, expected_values):
    assert mark_item("Choose one", labels=labels)[0] == expected_values


def test_only_denial_is_negative_with_caveat():
    alert_values, warning = mark_item(labels=["No suicidal intent", "Intent"])
    assert alert_values == (1,)
    assert "Check that 0 (No suicidal intent)" in warning


def test_existing_alert_values_are_kept():
    assert mark_item(labels=["Never", "Rarely", "Often"], alert_values=[2]) == ((2,), "")
