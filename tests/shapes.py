"""Instruments with the scoring of well-known forms and invented wording, and their scorers.

Each scorer follows its form's own rule on a complete form, and uses no code of the project.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.synthetic import format_as_csv


class Shape(NamedTuple):
    instrument: dict
    cutoffs: dict[str, float]  # by score id
    compute_scores: Callable  # from the values in item order to the scores by id

    @property
    def targets(self):
        return [{"score": name, "cutoffs": [cutoff]} for name, cutoff in self.cutoffs.items()]


def build_item(item_id, values, scores=None, **fields):
    options = [{"value": value, "label": f"Level {value}"} for value in values]
    if scores:
        options = [each | {"score": score} for each, score in zip(options, scores, strict=True)]
    return {"id": item_id, "text": f"Question {item_id}", "options": options, **fields}


def build_items(count, values, **fields):
    return [build_item(f"q{index}", values, **fields) for index in range(count)]


def build_instrument(name, items, *scores):
    return {"id": name, "title": name.capitalize(), "items": items, "scores": list(scores)}


def build_bands(**minimums):
    return [{"min": minimum, "label": label} for label, minimum in minimums.items()]


SCALES = ("gloom", "worry", "strain")
ATTENTION_THRESHOLDS = (2, 2, 2, 3, 3, 3)
IF_EXPOSED = {"item": "exposed", "values": [1]}

SHAPES = {
    # WHO-5: low is bad, and the sum is multiplied by 4.
    "wellbeing": Shape(
        build_instrument(
            "wellbeing",
            build_items(5, range(6)),
            {
                "id": "percent",
                "title": "Wellbeing",
                "multiplier": 4,
                "direction": "low",
                "max_missing": 1,
                "bands": build_bands(Poor=0, Fair=29, Good=51),
            },
        ),
        {"percent": 50},
        lambda values: {"percent": 4 * sum(values)},
    ),
    # DASS-21: three interleaved scales, each multiplied by 2.
    "distress": Shape(
        build_instrument(
            "distress",
            build_items(21, range(4)),
            *(
                {
                    "id": name,
                    "title": name.capitalize(),
                    "items": [f"q{index}" for index in range(start, 21, 3)],
                    "multiplier": 2,
                    "bands": build_bands(Normal=0, Raised=10, High=28),
                }
                for start, name in enumerate(SCALES)
            ),
        ),
        {"gloom": 14, "worry": 10, "strain": 19},
        lambda values: {name: 2 * sum(values[start::3]) for start, name in enumerate(SCALES)},
    ),
    # ASRS Part A: the number of items at or above their own threshold.
    "attention": Shape(
        build_instrument(
            "attention",
            [
                build_item(f"q{index}", range(5), [int(value >= threshold) for value in range(5)])
                for index, threshold in enumerate(ATTENTION_THRESHOLDS)
            ],
        ),
        {"total": 4},
        lambda values: {"total": sum(map(int.__ge__, values, ATTENTION_THRESHOLDS))},
    ),
    # PC-PTSD-5: an unscored gate, without which the score is 0.
    "trauma": Shape(
        build_instrument(
            "trauma",
            [
                build_item("exposed", range(2), scored=False),
                *build_items(5, range(2), enable_when=IF_EXPOSED),
            ],
        ),
        {"total": 3},
        lambda values: {"total": sum(values[1:]) if values[0] else 0},
    ),
    # AUDIT-C: codes from 1, options that share a score, and a scored gate.
    "drinking": Shape(
        build_instrument(
            "drinking",
            [
                build_item("often", range(1, 6), range(5)),
                build_item(
                    "usual",
                    range(1, 7),
                    [0, 0, 1, 2, 3, 4],
                    enable_when={"item": "often", "values": [2, 3, 4, 5]},
                ),
                build_item("heavy", range(1, 6), range(5)),
            ],
        ),
        {"total": 4},
        lambda values: {
            "total": values[0] - 1 + (max(values[1] - 2, 0) if values[0] > 1 else 0) + values[2] - 1
        },
    ),
    # A mean, with a reversed item and half points.
    "average": Shape(
        build_instrument(
            "average",
            [
                build_item("q0", range(1, 6)),
                build_item("q1", range(1, 6), reverse=True),
                build_item("q2", range(3), [1, 2.5, 5]),
            ],
            {"id": "mean", "method": "mean"},
        ),
        {"mean": 2.5},
        lambda values: {
            "mean": (values[0] + 6 - values[1] + (1, Fraction(5, 2), 5)[values[2]]) / Fraction(3)
        },
    ),
}


def generate_distress_csv(row_count=600):
    """Return synthetic responses to `distress`, from a general trait and one for each scale."""
    random = np.random.default_rng(0)
    general, specific = random.normal(size=(row_count, 1)), random.normal(size=(row_count, 3))
    noise = random.normal(size=(row_count, 21))
    answers = np.digitize(general + (np.tile(specific, 7) + noise) / 2, [0, 0.8, 1.6])
    return format_as_csv(answers, [f"q{index}" for index in range(21)])


def publish_shape(admin, name, **options):
    """Publish a shape under its name with the `fixed` engine, and return its calibration."""
    shape = SHAPES[name]
    assert admin.post("/v1/instruments", json=shape.instrument).is_success
    return admin.publish_fixed_screener(name, targets=shape.targets, **options)
