"""The interface that an engine implements, with every name that a plug-in needs.

An engine is only a model. Stopping, tuning and evaluation are shared by all engines. It always
sees one plain sum of whole points, in which high is bad, and disabled items as answered.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from askless_engines.config.request import Target
from askless_engines.config.rule import Rule
from askless_engines.core.arrays import DECLINED, UNASKED, Answers, Floats, Ints, Mask
from askless_engines.core.errors import InputError
from askless_engines.core.estimation import EstimateMetric, Estimates, Estimator, ItemRanking
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.data.responses import Responses
from askless_engines.data.scoring import Scoring
from askless_engines.frozen import Frozen
from askless_engines.latent.model import LatentClasses
from askless_engines.report import Chart, Report, Series, Table

__all__ = [
    "DECLINED",
    "NO_ITEM",
    "UNASKED",
    "Answers",
    "Capabilities",
    "Chart",
    "Engine",
    "EstimateMetric",
    "Estimates",
    "EstimatingModel",
    "Estimator",
    "Floats",
    "Frozen",
    "InputError",
    "Instrument",
    "Ints",
    "ItemRanking",
    "Json",
    "LatentClasses",
    "Mask",
    "Model",
    "Population",
    "Prediction",
    "Progress",
    "Report",
    "Responses",
    "Rule",
    "ScoreProjection",
    "Scoring",
    "Series",
    "Table",
    "Target",
    "Training",
    "select_best_items",
]

Json = dict[str, Any]

NO_ITEM = -1
_UTILITY_TOLERANCE = 1e-9
# NumPy converts a scalar to an array on each use.
_HALF, _INFINITY = np.array(0.5, np.float32), np.array(np.inf, np.float32)


class Prediction(NamedTuple):
    """A model's output for a batch of states."""

    items: Ints
    """Shape (row_count,): the index of an unasked item to ask next, or `NO_ITEM`.

    After `NO_ITEM`, a session with cutoffs continues in instrument order, and one with an outcome
    is decided.
    """
    probabilities: Floats
    """Shape (row_count, cutoff_count), non-increasing along a row, or (row_count, 1) for an
    outcome. NaN means that there is no prediction."""
    tentative: Mask | None = None
    """Rows whose probability must not stop a session, but decides an outcome that has to end."""


class Model(Protocol):
    """A fitted engine. It has no I/O, clock or random state."""

    def predict(self, answers: Answers) -> Prediction:
        """Predict for any states: each item may be unasked, declined or answered."""

    def describe(self, rule: Rule) -> Report:
        """Return the model's part of the report. Its `result` is merged into the stored model."""


class EstimatingModel(Model, Protocol):
    """The model of an engine that declares `Capabilities.estimates`.

    A target that only estimates has neither cutoffs nor an outcome, and never calls `predict`.
    """

    def create_estimator(self, metric: EstimateMetric) -> Estimator:
        """Create the estimator of one of the declared metrics."""


@dataclass(frozen=True, eq=False)
class Training:
    """The input of a fit. Rows may have missing answers, and may be adaptive."""

    responses: Responses
    target: Target
    seed: int = 0
    cases: Mask | None = None
    """For an outcome: whether each row is a case. No row's outcome is missing."""
    whole: Json | None = None
    """In a cross-validation fold: the full-sample model, to reuse its size or as a warm start."""
    source: Instrument | None = None
    """The instrument before its scores were converted to points, if they were."""


class Population(NamedTuple):
    """A latent class model of the respondents that an engine was fitted to."""

    model: LatentClasses
    is_bic_selected: bool
    """Whether BIC chose the number of classes for the whole sample."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """Optional behaviour, which an engine declares in an attribute named `capabilities`.

    Every field has a default, so that adding one does not break a plug-in.
    """

    needs_data: bool = True
    """If false, the engine loads from an empty model, and only the score bounds stop it."""
    shares_model: bool = False
    """Whether one fitted model serves any score, which allows several targets. It is fitted with
    the items of all targets scored, and loaded once for each target with only its items scored."""
    get_population: Callable[[Json], Population | None] | None = None
    """Extracts any population from a stored model, for synthetic samples and drift detection."""
    build_model: Callable[[Any, ScoreProjection], Json | None] | None = None
    """Builds the stored model from options that determine it, such as published parameters, so
    that no dataset is needed. It returns None for other options, and raises `InputError` if they
    do not match the target's score. `fit` is then never called."""
    describe_score: Callable[[Json, ScoreProjection], Report] | None = None
    """Reports a stored model in the units of its target's score, in place of points."""
    estimates: tuple[EstimateMetric, ...] = ()
    """The scores that it can estimate. If there are any, `load` returns an `EstimatingModel`."""


class Engine(Protocol):
    """A method of fitting models.

    The serving process imports engines and calls `load`, so import heavy libraries inside `fit`.
    """

    description: str
    options: type[Frozen]
    predicts_outcomes: bool
    survives_refitting: bool
    """Whether thresholds tuned on the fold models are valid for the full-sample model.

    If not, the final model is fitted to half the rows and tuned on the other half.
    """

    def fit(self, training: Training, options: Any, progress: Progress) -> Json:
        """Fit a model, deterministically for a seed. `options` is a `self.options` instance."""

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Load a stored model. It may be imported, so raise `ValueError` if it is inconsistent."""


def select_best_items(utilities: Floats, is_available: Mask) -> Ints:
    """Return the available item of highest utility in each row, or `NO_ITEM` if there is none.

    Both arguments have shape (row_count, item_count). The first item wins a tie.
    """
    # Arithmetic is several times as fast as `np.where` on an irregular mask.
    utilities = np.fmin(utilities, (is_available - _HALF) * _INFINITY)
    max_utilities = utilities.max(axis=1)
    items: Ints = (utilities >= max_utilities[:, None] - _UTILITY_TOLERANCE).argmax(axis=1)
    items[max_utilities == -np.inf] = NO_ITEM
    return items
