"""The `lscat` engine: latent-class and sum-score computerized adaptive testing."""

from askless_engines.builtin.lscat.model import LscatModel, LscatOptions, StoredClasses
from askless_engines.config.request import Target
from askless_engines.contract import Capabilities, Engine, Json, Model, Population, Training
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.frozen import Frozen


def _get_population(model: Json) -> Population:
    stored = StoredClasses.model_validate(model)
    return Population(stored.population, is_bic_selected=len(stored.bics) > 1)


class LscatEngine:
    """Implements `Engine` for latent class models."""

    description = "Picks each item for the patient from a latent class model. Suits short forms."
    options: type[Frozen] = LscatOptions
    predicts_outcomes = True
    survives_refitting = True
    capabilities = Capabilities(
        shares_model=True, get_population=_get_population, estimates=("sum",)
    )

    def fit(self, training: Training, options: LscatOptions, progress: Progress) -> Json:
        """Fit the latent classes, and return them as `StoredClasses` JSON."""
        # Deferred: the serving process never fits.
        from askless_engines.builtin.lscat.fitting import fit_stored_classes

        return fit_stored_classes(training, options, progress).model_dump(mode="json")

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Validate a stored model, and prepare it for prediction."""
        return LscatModel(StoredClasses.model_validate(model), instrument, target)


ENGINE: Engine = LscatEngine()
