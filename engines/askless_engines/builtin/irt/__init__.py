"""The `irt` engine: an item response model, run as latent classes on its quadrature grid."""

from askless_engines.builtin.irt.model import IrtModel
from askless_engines.builtin.irt.report import describe_scoring
from askless_engines.builtin.irt.schema import IrtOptions, StoredIrt
from askless_engines.config.request import Target
from askless_engines.contract import Capabilities, Engine, Json, Model, Population, Training
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.frozen import Frozen
from askless_engines.latent.published import build_published_model
from askless_engines.report import Report


def _build_model(options: IrtOptions, projection: ScoreProjection) -> Json | None:
    if options.parameters is None:
        return None
    item_ids = projection.score.items or ()
    model = build_published_model(projection.source, options.model, options.parameters, item_ids)
    return StoredIrt.from_model(model, options).model_dump(mode="json")


def _get_population(model: Json) -> Population | None:
    """Return the population of published parameters. A fitted model has its sample's baseline."""
    stored = StoredIrt.model_validate(model)
    if stored.log_likelihood is not None:
        return None
    return Population(stored.item_model.as_latent_classes(), is_bic_selected=False)


def _describe_score(model: Json, projection: ScoreProjection) -> Report:
    return describe_scoring(StoredIrt.model_validate(model).item_model, projection)


class IrtEngine:
    """Implements `Engine` for the graded response and generalised partial credit models."""

    description = "Picks each item from an item response model, which suits small samples."
    options: type[Frozen] = IrtOptions
    predicts_outcomes = False
    survives_refitting = True
    capabilities = Capabilities(
        estimates=("sum", "theta"),
        build_model=_build_model,
        get_population=_get_population,
        describe_score=_describe_score,
    )

    def fit(self, training: Training, options: IrtOptions, progress: Progress) -> Json:
        """Fit the model, and return it as `StoredIrt` JSON."""
        # Deferred: it imports SciPy.
        from askless_engines.builtin.irt.fitting import fit_stored_model

        return fit_stored_model(training, options, progress).model_dump(mode="json")

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Validate a stored model, and prepare it for prediction."""
        return IrtModel(StoredIrt.model_validate(model), instrument, target)


ENGINE: Engine = IrtEngine()
