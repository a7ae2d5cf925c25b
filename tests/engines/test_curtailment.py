import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from askless_engines import UNASKED, InputError, calibrate, describe, simulate
from askless_engines.runtime.calibration import load_model
from tests.engines.factories import (
    ALERT_ITEM_INDEX,
    CUTOFF,
    INSTRUMENT,
    build_request,
    generate_responses,
    get_cached_calibration,
)
from tests.reference import reference_responses


def calibrate_with_order(order):
    calibration_request = build_request("curtailment", certainty=0.95).model_copy(
        update={"options": {"order": order}}
    )
    return calibrate(generate_responses(500), calibration_request)


def test_phq9_lookup_table_matches_reference():
    calibration_request = build_request("curtailment", (10,), always_ask=(), certainty=0.96)
    calibration = calibrate(reference_responses("nhanes/phq9_calibration.csv"), calibration_request)
    limits = [row[3:] for row in describe(calibration).tables["lookup"].rows]
    assert limits == [(0, None), (1, 6), (2, 7), *((low, 10) for low in (3, 4, 5, 7, 8, 9))]


def test_coefficients_match_scikit_learn():
    responses = generate_responses(2500)
    scores = responses.scoring.get_item_scores(responses.answers)
    reference = LogisticRegression(C=1e12, tol=1e-10)
    reference.fit(scores[:, :2].sum(axis=1, keepdims=True), scores.sum(axis=1) >= CUTOFF)
    coefficients = get_cached_calibration("curtailment").model["coefficients"][2][0]
    assert coefficients == pytest.approx([reference.intercept_[0], reference.coef_[0, 0]], abs=1e-4)


def test_lookup_table_matches_simulation():
    calibration, patients = (
        get_cached_calibration("curtailment", always_ask=()),
        generate_responses(300, seed=1),
    )
    results = simulate(calibration, patients).results
    for row, scores in enumerate(patients.scoring.get_item_scores(patients.answers)):
        total = 0
        for entry in calibration.model["lookup"]:
            total += scores[INSTRUMENT.get_item_index(entry["item"])]
            low, high = entry["negative_at_or_below"], entry["positive_at_or_above"]
            positive = high is not None and total >= high
            if positive or (low is not None and total <= low):
                break
        assert (results.lengths[row], results.positive[row, 0]) == (entry["items_asked"], positive)


def test_out_of_order_item_does_not_change_probability():
    states = np.full((2, len(INSTRUMENT.items)), UNASKED, np.int8)
    states[:, 0], states[1, ALERT_ITEM_INDEX] = 1, 2
    without_item, with_item = (
        load_model(get_cached_calibration("curtailment")).predict(states).probabilities
    )
    assert without_item == with_item


def test_order_option():
    assert calibrate_with_order("instrument").model["order"][:4] == [
        "low",
        "tired",
        "calm",
        "sleep",
    ]
    assert calibrate_with_order("best_first").model["order"][0] == "sleep"
    assert calibrate_with_order(["focus", "work", "calm"]).model["order"][:3] == [
        "focus",
        "calm",
        "low",
    ]
    with pytest.raises(InputError, match="no item 'mood'"):
        calibrate_with_order(["mood"])
