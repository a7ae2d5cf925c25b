"""Results must not depend on the integer dtype of an answer array."""

from dataclasses import replace

import numpy as np
import pytest

from askless_engines import InputError, Responses, calibrate, simulate
from askless_engines.latent.drift import check_drift
from tests.engines.factories import INSTRUMENT, build_request, generate_responses


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_results_are_independent_of_answer_dtype(dtype):
    responses = generate_responses(200)
    converted = replace(responses, answers=responses.answers.astype(dtype))
    calibration = calibrate(responses, build_request())

    assert calibrate(converted, build_request()) == calibration
    expected_order = simulate(calibration, responses).item_order
    assert np.array_equal(simulate(calibration, converted).item_order, expected_order)
    expected_drift = check_drift(calibration.baseline, INSTRUMENT, responses.answers)
    answers = responses.answers.astype(dtype)
    assert check_drift(calibration.baseline, INSTRUMENT, answers) == expected_drift


@pytest.mark.parametrize("value", [256, -129, 0.5, np.nan])
def test_responses_reject_values_that_int8_cannot_hold(value):
    with pytest.raises(InputError, match=f"`answers` .* got {value}"):
        Responses(INSTRUMENT, np.full((1, len(INSTRUMENT.items)), value))
