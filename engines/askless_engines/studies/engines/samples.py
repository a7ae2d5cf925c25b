"""The training and test samples of an `engines` study, validated."""

from typing import NamedTuple

from askless_engines.config.request import Target
from askless_engines.core.arrays import Mask
from askless_engines.core.errors import InputError
from askless_engines.data.responses import Responses
from askless_engines.evaluation.ground_truth import GroundTruth, compute_digest
from askless_engines.evaluation.targets import build_ground_truth
from askless_engines.stats.splits import split_holdout
from askless_engines.studies.requirements import require_respondents

_TEST_FRACTION = 1 / 3
_MIN_RESPONDENTS_TO_SPLIT = 100
_MIN_TEST_RESPONDENTS = 30
# Limits memory: each engine's simulation caches up to one state per test cell.
_MAX_TEST_CELLS = 1_000_000


class Samples(NamedTuple):
    train: Responses
    test: Responses  # one full form per respondent
    test_labels: Mask  # (rows, cutoffs), or (rows, 1) for an outcome


def build_samples(
    responses: Responses, validation: Responses | None, target: Target, seed: int
) -> Samples:
    """Test on `validation` or, if it is None, on a stratified third of the respondents."""
    if validation is None:
        train, validation = _split_dataset(build_ground_truth(responses, [target], seed), seed)
    else:
        _check_validation_dataset(responses, validation)
        train = responses
    truth = build_ground_truth(validation, [target], seed)
    rows = truth.evaluation_rows
    with truth.append_skip_logic_message():
        require_respondents(
            len(rows), _MIN_TEST_RESPONDENTS, "with a full form in the validation dataset"
        )
    max_row_count = _MAX_TEST_CELLS // len(validation.instrument.items)
    if len(rows) > max_row_count:
        bands = truth.labels[rows].sum(axis=1)
        rows = rows[split_holdout(bands, rows, max_row_count / len(rows), seed).test]
    labels = truth.labels[rows]
    _require_both_results(labels[:, 0])
    return Samples(train, truth.replay_responses.take(rows), labels)


def _split_dataset(truth: GroundTruth, seed: int) -> tuple[Responses, Responses]:
    with truth.append_skip_logic_message():
        require_respondents(
            len(truth.evaluation_rows),
            _MIN_RESPONDENTS_TO_SPLIT,
            "with a full form, to hold out a test sample",
        )
    split = split_holdout(truth.strata, truth.responses.respondent_indices, _TEST_FRACTION, seed)
    return truth.responses.take(split.train), truth.responses.take(split.test)


def _check_validation_dataset(responses: Responses, validation: Responses) -> None:
    if validation.instrument != responses.instrument:
        raise InputError(
            "instrument_mismatch",
            f"The dataset is for instrument {responses.instrument.id}, but the validation dataset "
            f"is for {validation.instrument.id or 'none'}. Choose two of the same instrument.",
        )
    if compute_digest(validation) == compute_digest(responses):
        raise InputError(
            "validation_is_calibration",
            f"The validation dataset has the same {len(validation):,} rows as the dataset, so "
            "every error rate would be in-sample. Omit it, and the study holds out a test sample.",
        )


def _require_both_results(is_positive: Mask) -> None:
    if is_positive.all() or not is_positive.any():
        raise InputError(
            "target_has_one_class",
            f"{'All' if is_positive.any() else 'None'} of the {len(is_positive)} test respondents "
            "are positive, so errors cannot be compared. Check `target`, or add responses.",
        )
