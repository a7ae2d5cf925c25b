"""The predictions and estimates of a stored `irt` model."""

from functools import cached_property

from askless_engines.builtin.irt.report import describe_model
from askless_engines.builtin.irt.schema import StoredIrt
from askless_engines.builtin.lscat.model import LscatModel, StoredClasses
from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.contract import (
    EstimateMetric,
    Estimates,
    Estimator,
    ItemRanking,
    Prediction,
    select_best_items,
)
from askless_engines.core.arrays import UNASKED, Answers
from askless_engines.data.instrument import Instrument
from askless_engines.latent.item_response import NODES
from askless_engines.latent.theta import ThetaEstimator
from askless_engines.report import Report


class _ThetaRankedEstimator:
    """Estimates the sum score, but selects items for theta."""

    def __init__(self, sum_estimator: Estimator, theta_estimator: Estimator) -> None:
        self._sum_estimator, self._theta_estimator = sum_estimator, theta_estimator

    def estimate(self, answers: Answers) -> Estimates:
        return self._sum_estimator.estimate(answers)

    def rank_items(self, answers: Answers) -> ItemRanking:
        utilities = self._theta_estimator.rank_items(answers).get_utilities()
        return self._sum_estimator.rank_items(answers)._replace(utilities=utilities)


class IrtModel(LscatModel):
    """Predicts as `LscatModel` does, and reports item parameters instead of classes."""

    def __init__(self, stored: StoredIrt, instrument: Instrument, target: Target) -> None:
        """Raise `ValueError` unless `stored` matches `instrument` and `target`."""
        # Validation would check every row of the population a second time.
        quadrature_classes = StoredClasses.model_construct(
            classes=len(NODES),
            log_likelihood=stored.log_likelihood or 0,
            selection="shift" if stored.selection == "shift" else "entropy",
            population=stored.item_model.as_latent_classes(),
        )
        super().__init__(quadrature_classes, instrument, target)
        self._stored_irt, self._selection = stored, stored.selection

    def predict(self, answers: Answers) -> Prediction:
        """Predict as `LscatModel` does, but follow a `selection` that is for theta."""
        prediction = super().predict(answers)
        if self._selection in ("entropy", "shift"):
            return prediction
        utilities = self._theta_estimator.rank_items(answers).get_utilities()
        is_available = (answers == UNASKED) & self._is_selectable
        return prediction._replace(items=select_best_items(utilities, is_available))

    def create_estimator(self, metric: EstimateMetric) -> Estimator:
        """Create the estimator of theta, or of the sum score."""
        if metric == "theta":
            return self._theta_estimator
        estimator = super().create_estimator(metric)
        if self._selection in ("entropy", "shift"):
            return estimator
        return _ThetaRankedEstimator(estimator, self._theta_estimator)

    @cached_property
    def _theta_estimator(self) -> ThetaEstimator:
        selection = self._selection
        if selection == "entropy" or selection == "shift":
            selection = "posterior_variance"
        return ThetaEstimator(self._stored_irt.item_model.compute_probabilities, selection)

    def describe(self, rule: Rule) -> Report:
        """Return the item parameters and the precision of the full form."""
        return describe_model(self._stored_irt, self._instrument)
