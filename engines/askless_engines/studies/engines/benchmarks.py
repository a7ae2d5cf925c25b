"""The non-adaptive baselines of the `engines` study: the best fixed form, and the base rate."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from askless_engines.builtin.curtailment import order_by_correlation
from askless_engines.config.projection import project_target
from askless_engines.core.arrays import Floats, Mask
from askless_engines.data.responses import Responses
from askless_engines.evaluation.replay import SessionResults
from askless_engines.evaluation.targets import build_ground_truth
from askless_engines.runtime.performance import LengthSummary, Performance, UndeterminedCounts
from askless_engines.stats.metrics import compute_rate_interval
from askless_engines.studies.engines.results import (
    BaseRatePerformance,
    Benchmarks,
    FixedFormPerformance,
)
from askless_engines.studies.engines.samples import Samples
from askless_engines.studies.engines.targets import ComparisonStrategy
from askless_engines.studies.engines.tradeoff import add_tradeoff
from askless_engines.supervised.features import FeatureEncoder
from askless_engines.supervised.metrics import compute_chance_metrics


class FixedForm(NamedTuple):
    """Items that everyone is asked, and the test rows' results on their weighted sum."""

    items: tuple[int, ...]
    totals: Floats  # (test rows,)
    is_positive: Mask  # (test rows, label columns)

    def to_session_results(self) -> SessionResults:
        lengths = np.full(len(self.totals), len(self.items))
        return SessionResults(lengths, self.is_positive, ~self.is_positive, self.totals)


def evaluate_benchmarks(
    samples: Samples, strategy: ComparisonStrategy, mean_items: float, always_ask: list[int]
) -> Benchmarks:
    """Measure both baselines on the test sample. `always_ask` holds item indices."""
    return Benchmarks(
        short_form=_evaluate_fixed_forms(samples, strategy, mean_items, always_ask),
        base_rate=_evaluate_base_rate(samples.test_labels, strategy),
    )


def iter_fixed_forms(
    train: Responses,
    train_labels: Mask,
    test: Responses,
    always_ask: list[int],
    strategy: ComparisonStrategy,
) -> Iterator[FixedForm]:
    """Yield nested forms of every length, by forward selection starting from `always_ask`.

    Each step adds the item that maximizes the correlation of the sum with the true band.

    Args:
        train_labels: Shape (train rows, cutoffs), or (train rows, 1) for an outcome.
    """
    encoder = FeatureEncoder.fit(train, train.instrument.item_ids, standardize=())
    train_scores, test_scores = encoder.transform(train), encoder.transform(test)
    # The last row and column are the true band's.
    covariance = np.cov(np.column_stack([train_scores, train_labels.sum(axis=1)]), rowvar=False)
    weights = strategy.get_item_weights(covariance[-1, :-1], train.instrument)
    order = order_by_correlation(covariance * np.outer([*weights, 1], [*weights, 1]), always_ask)

    train_totals, test_totals = np.zeros(len(train)), np.zeros(len(test))
    for length, item in enumerate(order, 1):
        train_totals = train_totals + weights[item] * train_scores[:, item]
        test_totals = test_totals + weights[item] * test_scores[:, item]
        if length >= len(always_ask):
            cuts = [strategy.find_form_cut(labels, train_totals) for labels in train_labels.T]
            is_positive = test_totals[:, None] >= np.maximum.accumulate(cuts)
            yield FixedForm(tuple(order[:length]), test_totals, is_positive)


def _evaluate_fixed_forms(
    samples: Samples, strategy: ComparisonStrategy, mean_items: float, always_ask: list[int]
) -> FixedFormPerformance:
    """Measure the form whose length is nearest to `mean_items`, and the curve of all lengths."""
    truth = build_ground_truth(samples.train, [strategy.target])
    rows = truth.evaluation_rows
    train, labels = truth.training_responses.take(rows), truth.labels[rows]
    view = project_target(samples.test.instrument, strategy.target).view
    test = view.convert_responses(samples.test)
    performances = {
        form.items: strategy.measure_sessions(form.to_session_results(), samples.test_labels)
        for form in iter_fixed_forms(train, labels, test, always_ask, strategy)
    }
    nearest = min(performances, key=lambda items: abs(len(items) - mean_items))
    return FixedFormPerformance.from_base(
        add_tradeoff(performances[nearest], performances.values(), mean_items),
        calibration_curve=None,  # A total is not a probability.
        form=[train.instrument.items[index].id for index in nearest],
    )


def _evaluate_base_rate(labels: Mask, strategy: ComparisonStrategy) -> BaseRatePerformance:
    row_count, threshold_count = labels.shape
    statistics = compute_chance_metrics(labels[:, 0], np.arange(row_count)).model_dump()
    if threshold_count > 1:
        band_accuracy = float(((np.bincount(labels.sum(axis=1)) / row_count) ** 2).sum())
        interval = compute_rate_interval(round(band_accuracy * row_count), row_count)
        statistics["band_accuracy"] = band_accuracy
        statistics["intervals"]["band_accuracy"] = interval
    performance = strategy.add_error(
        Performance(
            **statistics,
            respondents=row_count,
            items=LengthSummary(mean=0, sd=0, min=0, max=0),
            undetermined=UndeterminedCounts(positives=0, negatives=0),
        )
    )
    return BaseRatePerformance.from_base(performance, error_at_length=performance.error)
