"""Select the fitter of an item response model by the model's name."""

from typing import Any

from askless_engines.data.instrument import Instrument
from askless_engines.data.responses import Responses
from askless_engines.latent.graded import GradedEM
from askless_engines.latent.item_response import ModelName
from askless_engines.latent.item_response_em import ItemResponseEM
from askless_engines.latent.partial_credit import PartialCreditEM


def create_em(
    model_name: ModelName, responses: Responses, source: Instrument | None = None
) -> ItemResponseEM[Any]:
    """Create the EM algorithm that fits `model_name` to `responses`."""
    em_class = GradedEM if model_name == "graded" else PartialCreditEM
    return em_class(responses, source)
