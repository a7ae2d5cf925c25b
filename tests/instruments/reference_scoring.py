"""Compares an imported instrument with a Python function, on every combination of answers."""

from itertools import product

import pytest

from askless_engines.data.score_values import Scorer


def assert_same_scores(instrument, compute_expected, score_index=0):
    """`compute_expected` takes each item's option value, in order."""
    scorer = Scorer(instrument)
    for values in product(*(item.values for item in instrument.items)):
        scores = scorer.evaluate_scores(dict(zip(instrument.item_ids, values, strict=True)))
        assert scores[score_index].score == pytest.approx(compute_expected(*values)), values


def assert_unscored(result, cause):
    assert not any(item.scored for item in result.instrument.items)
    assert cause in " ".join(result.warnings)


def list_conditions(instrument):
    conditions = (item.enable_when for item in instrument.items)
    return [each and (each.item, each.values) for each in conditions]


def list_bands(score):
    return [(band.min, band.label) for band in score.bands]
