from dataclasses import replace

import numpy as np
import pytest

from askless_engines import UNASKED, InputError, Responses, calibrate, pool
from askless_engines.config.rule import Thresholds
from askless_engines.data.skip_logic import detect_skip_logic
from askless_engines.studies.catalog import run_study
from tests.engines.factories import (
    CUTOFF,
    add_missing_answers,
    build_request,
    generate_responses,
    get_cached_calibration,
)
from tests.reference import build_numbered_instrument


def generate_gated_responses(should_skip=lambda gate: gate < 2):
    """Generate forms that end after two items if `should_skip` is true of their sum."""
    responses = generate_responses(2500)
    responses.answers[should_skip(responses.answers[:, :2].sum(axis=1)), 2:] = UNASKED
    return responses


def add_session_ids(responses):
    return replace(responses, sources=np.arange(len(responses)).astype(str).astype(object))


@pytest.mark.parametrize("should_skip", [lambda gate: gate < 1, lambda gate: gate > 3])
def test_gated_rows_do_not_measure_errors(should_skip):
    calibration = calibrate(generate_gated_responses(should_skip), build_request())
    assert (calibration.performance, calibration.rule.thresholds) == (None, (Thresholds(),))
    assert "skip logic" in calibration.notes[0]


@pytest.mark.parametrize(
    "calibration_request",
    [build_request("curtailment"), build_request("tree"), build_request(mean_items=4)],
)
def test_calibration_error_mentions_skip_logic(calibration_request):
    with pytest.raises(InputError, match=r"has 0\..* skip logic: 100% of rows with (low|tired)"):
        calibrate(generate_gated_responses(), calibration_request)


def test_study_error_mentions_skip_logic():
    with pytest.raises(InputError, match="skip logic"):
        run_study(
            generate_gated_responses(),
            {"kind": "simulation"},
            calibration=get_cached_calibration("curtailment"),
        )
    with pytest.raises(InputError, match="skip logic"):
        run_study(generate_gated_responses(), {"kind": "engines", "target": {"cutoffs": [CUTOFF]}})


@pytest.mark.parametrize("threshold", [1, 2])
def test_detects_skipped_items_filled_with_minimum_score(threshold):
    responses = generate_gated_responses(lambda gate: gate < threshold)
    min_options = [item.scores.index(min(item.scores)) for item in responses.instrument.items]
    filled = np.where(responses.answers < 0, min_options, responses.answers).astype(np.int8)
    with pytest.raises(InputError, match=r"filled in.* up to tired"):
        calibrate(replace(responses, answers=filled), build_request("curtailment"))


@pytest.mark.parametrize("option_count", [2, 4])
def test_structural_dependence_is_not_skip_logic(option_count):
    instrument = build_numbered_instrument({f"q{index}": range(option_count) for index in range(8)})
    rng = np.random.default_rng(0)
    is_endorsed = np.arange(8) < rng.integers(9, size=(3000, 1))
    if option_count > 2:  # Not a Guttman scale, but a first item such as "Do you ever drink?"
        is_endorsed = is_endorsed[:, :1]
    answers = is_endorsed * rng.integers(1, option_count, (3000, 8))
    assert detect_skip_logic(Responses(instrument, answers.astype(np.int8))) is None


def test_rarely_closed_gate_is_not_skip_logic():
    instrument = build_numbered_instrument({f"q{index}": range(4) for index in range(8)})
    answers = np.random.default_rng(0).integers(4, size=(3000, 8), dtype=np.int8)
    answers[answers[:, 0] == 0, 1] |= 1  # The gate score is never 0.
    assert detect_skip_logic(Responses(instrument, answers)) is None


def test_full_form_sessions_count_when_pooled_with_gated_file():
    pooled = pool([add_session_ids(generate_responses(900, seed=1)), generate_gated_responses()])
    assert calibrate(pooled, build_request("curtailment")).performance["respondents"] == 900


@pytest.mark.parametrize("row_count", [60, 300, 5000])
@pytest.mark.parametrize("missing_rate", [0.01, 0.1, 0.4])
def test_random_missing_answers_are_not_skip_logic(row_count, missing_rate):
    assert not any(
        detect_skip_logic(
            add_missing_answers(generate_responses(row_count, index), missing_rate, index)
        )
        for index in range(20)
    )


def test_item_added_for_later_sessions_is_not_skip_logic():
    old = generate_responses(2500)
    old.answers[:, 0] = UNASKED
    assert (
        detect_skip_logic(pool([add_session_ids(generate_responses(900, seed=1, shift=1.5)), old]))
        is None
    )
