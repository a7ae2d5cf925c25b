"""Fit the model of the `irt` engine."""

from dataclasses import replace

import numpy as np

from askless_engines.builtin.irt.schema import IrtOptions, StandardErrors, StoredIrt
from askless_engines.contract import Training
from askless_engines.core.arrays import UNASKED
from askless_engines.core.progress import Progress
from askless_engines.latent.item_response_fitting import create_em
from askless_engines.latent.standard_errors import compute_standard_errors


def fit_stored_model(training: Training, options: IrtOptions, progress: Progress) -> StoredIrt:
    """Fit the model. A fold starts from the full-sample model, and has no standard errors."""
    responses, source = training.responses, training.source or training.responses.instrument
    # The items of another score measure another trait, so they must not define theta. An
    # unscored item may help to predict a sum, but a reported T-score rests on the score's items.
    is_theta = training.target.estimate == "theta"
    pairs = zip(source.items, responses.instrument.items, strict=True)
    is_excluded = [(original.scored or is_theta) and not item.scored for original, item in pairs]
    if any(is_excluded):
        answers = np.where(is_excluded, np.int8(UNASKED), responses.answers)
        responses = replace(responses, answers=answers)
    em = create_em(options.model, responses, source)
    if training.whole:
        start_from = StoredIrt.model_validate(training.whole).item_model
        return StoredIrt.from_model(em.fit_model(start_from, progress), options)
    model = em.fit_model(None, progress)
    standard_errors = {
        item_id: StandardErrors(a=errors[0], b=errors[1:].tolist())
        for item_id, errors in zip(source.item_ids, compute_standard_errors(em, model), strict=True)
        if errors is not None
    }
    items = tuple(
        item.model_copy(update={"flag": None}) if excluded else item
        for item, excluded in zip(model.items, is_excluded, strict=True)
    )
    stored = StoredIrt.from_model(model.model_copy(update={"items": items}), options)
    return stored.model_copy(update={"standard_errors": standard_errors})
