from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from askless_engines import UNASKED, calibrate, pool
from askless_engines.config.rule import Thresholds
from askless_engines.data.duplicates import find_duplicate_sources
from askless_engines.studies.catalog import run_study
from tests.engines.factories import add_missing_answers, build_request, generate_responses
from tests.reference import build_numbered_instrument, reference_responses

LONG_INSTRUMENT = build_numbered_instrument({f"q{number}": [0, 1, 2, 3] for number in range(20)})


def count_respondents(responses):
    return len(set(responses.respondent_indices))


def duplicate_rows(responses, repeat_count):
    return responses.take(np.repeat(np.arange(len(responses)), repeat_count))


def find_isolated_patterns(answers):
    patterns = {tuple(row) for row in answers.tolist()}
    return {
        pattern
        for pattern in patterns
        if all(sum(a != b for a, b in zip(pattern, other, strict=True)) != 1 for other in patterns)
    }


@pytest.mark.parametrize("row_count", [0, 1, 50, 300, 20_000])
@pytest.mark.parametrize("missing_rate", [0, 0.1, 0.7])
def test_chance_repeats_are_not_duplicates(row_count, missing_rate):
    assert add_missing_answers(
        generate_responses(row_count), missing_rate
    ).respondent_indices.tolist() == list(range(row_count))


@pytest.mark.parametrize(
    "name", ["nhanes/phq9_outcomes", "banks/tmas50", "banks/promis28", "banks/yrbs86"]
)
def test_reference_data_has_duplicates_only_when_repeated(name):
    answers = reference_responses(f"{name}.csv").answers
    for row_count in (100, 500, len(answers)):
        for item_count in (4, 7, 10, 14, None):
            assert len(set(find_duplicate_sources(answers[:row_count, :item_count]))) == row_count
        source_rows = find_duplicate_sources(np.repeat(answers[:row_count], 3, axis=0))
        assert len(set(source_rows)) == pytest.approx(row_count, rel=0.03)


@pytest.mark.parametrize("repeat_count", [2, 3, 10])
def test_repeated_file_has_original_respondent_count(repeat_count):
    original = generate_responses(300)
    assert count_respondents(duplicate_rows(original, repeat_count)) == pytest.approx(300, abs=6)
    assert count_respondents(pool([original] * repeat_count)) == pytest.approx(300, abs=6)


def test_isolated_pattern_is_one_respondent():
    repeat_count = np.random.default_rng(0).geometric(0.25, 300)
    answers = duplicate_rows(generate_responses(300), repeat_count).answers
    source_rows = find_duplicate_sources(answers)
    assert (answers[source_rows] == answers).all()
    respondent_counts = Counter(map(tuple, answers[np.unique(source_rows)].tolist()))
    assert {respondent_counts[pattern] for pattern in find_isolated_patterns(answers)} == {1}
    assert respondent_counts.total() == pytest.approx(300, rel=0.15)


def test_straight_line_responses_are_not_duplicates():
    responses = generate_responses(600, instrument=LONG_INSTRUMENT)
    responses.answers[:300] = np.arange(300)[:, None] % 4
    assert count_respondents(responses) == 600


def test_short_adaptive_paths_are_not_duplicates():
    responses = generate_responses(3000, instrument=LONG_INSTRUMENT)
    path = responses.answers[:, :3] @ [16, 4, 1]
    later_answers = np.random.default_rng(0).choice(
        np.array([UNASKED, UNASKED, 0], np.int8), (64, 17)
    )
    responses.answers[:, 3:] = later_answers[path]
    assert count_respondents(responses) == 3000


@pytest.mark.parametrize("field", ["respondents", "sources"])
def test_rows_with_distinct_ids_are_not_duplicates(field):
    identifiers = np.arange(900).astype(str).astype(object)
    assert (
        count_respondents(
            replace(duplicate_rows(generate_responses(300), 3), **{field: identifiers})
        )
        == 900
    )


def test_duplicates_do_not_inflate_sample_size():
    calibration = calibrate(
        duplicate_rows(generate_responses(300), 10), build_request("curtailment")
    )
    assert calibration.performance["respondents"] == pytest.approx(300, abs=6)
    assert calibration.rule.thresholds == (Thresholds(),)


def test_duplicates_do_not_leak_across_folds():
    responses = generate_responses(200, shift=1, instrument=LONG_INSTRUMENT)
    responses.columns["diagnosis"][:] = np.random.default_rng(1).integers(2, size=200)
    options = {"kind": "classifiers", "outcome": "diagnosis", "methods": ["knn"], "tune": False}
    result = run_study(duplicate_rows(responses, 5), options).result
    assert result["methods"]["knn"]["auc"] == pytest.approx(0.5, abs=0.12)
