"""A synthetic response file for trying an upload."""

from askless.screeners.builtin import builtin_calibration
from askless_engines.report.formatting import format_csv

SAMPLE_ROW_COUNT = 5_000


def generate_sample_csv(row_count: int = SAMPLE_ROW_COUNT, seed: int = 0) -> str:
    """Return synthetic PHQ-9 responses, drawn from the built-in model, as CSV."""
    from askless_engines.evaluation.synthetic import draw_sample

    sample = draw_sample(builtin_calibration("phq9"), row_count, seed)
    values = [item.values for item in sample.instrument.items]
    rows = (
        [item_values[index] for item_values, index in zip(values, row, strict=True)]
        for row in sample.answers
    )
    return format_csv([sample.instrument.item_ids, *rows])
