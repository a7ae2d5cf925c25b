"""The `factor_mixture` engine: a mixture of factor analysers of the item scores."""

from askless_engines.builtin.factor_mixture.fitting import fit_mixture
from askless_engines.builtin.factor_mixture.model import FactorMixtureModel
from askless_engines.builtin.factor_mixture.schema import FactorMixtureOptions, StoredMixture
from askless_engines.config.request import Target
from askless_engines.contract import Capabilities, Engine, EstimatingModel, Json, Training
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.frozen import Frozen


class FactorMixtureEngine:
    """Implements `Engine` for mixtures of factor analysers."""

    description = (
        "Picks each item for the patient, and skips items that repeat earlier ones. "
        "Usually the shortest on a long questionnaire."
    )
    options: type[Frozen] = FactorMixtureOptions
    predicts_outcomes = True
    survives_refitting = True
    capabilities = Capabilities(shares_model=True, estimates=("sum",))

    def fit(self, training: Training, options: FactorMixtureOptions, progress: Progress) -> Json:
        """Fit the mixture, and return it as `StoredMixture` JSON."""
        return fit_mixture(training, options, progress).model_dump(mode="json")

    def load(self, model: Json, instrument: Instrument, target: Target) -> EstimatingModel:
        """Validate a stored model, and prepare it for prediction."""
        return FactorMixtureModel(StoredMixture.model_validate(model), instrument, target)


ENGINE: Engine = FactorMixtureEngine()
