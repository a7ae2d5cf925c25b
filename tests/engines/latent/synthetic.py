"""Synthetic responses from a known graded response model, and a reference likelihood."""

import numpy as np

from askless_engines.core.arrays import UNASKED
from askless_engines.data.responses import Responses
from askless_engines.latent.graded_model import GradedItem, GradedModel
from tests.reference import build_numbered_instrument


def sample_graded_model(item_count, option_count, rng):
    """Return a model with random slopes and evenly spaced, randomly shifted intercepts."""
    base_intercepts = np.linspace(2, -2, option_count + 1)[1:-1] * 1.5
    return GradedModel(
        items=[
            GradedItem(
                slope=rng.uniform(1, 2.2),
                intercepts=(base_intercepts + rng.normal(0, 0.7)).tolist(),
                ranks=range(option_count),
            )
            for _ in range(item_count)
        ],
        log_likelihood=0,
    )


def sample_graded_responses(model, row_count, rng, **item_fields):
    """Sample complete responses to items q0, q1, ... at standard normal theta."""
    option_values = {f"q{index}": item.ranks for index, item in enumerate(model.items)}
    answers = model.sample_answers(rng.normal(size=row_count).round(2), rng)
    return Responses(build_numbered_instrument(option_values, **item_fields), answers)


def compute_log_likelihoods(model, answers):
    """Compute log P(answers) of each row under a latent class model, one item at a time."""
    joint = np.tile(model.weights, (len(answers), 1))
    for table, column in zip(model.probabilities, answers.T, strict=True):
        joint[column >= 0] *= np.transpose(table)[column[column >= 0]]
    return np.log(joint.sum(axis=1))


def mask_random_answers(answers, missing_rate, rng):
    """Return a copy in which each answer is `UNASKED` with probability `missing_rate`."""
    return np.where(rng.random(answers.shape) < missing_rate, UNASKED, answers).astype(np.int8)
