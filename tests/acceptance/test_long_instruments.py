"""`auto` on long instruments, and extrapolated bounds on small samples."""

import numpy as np

from scripts import validation_figures
from scripts.small_sample_figures import run_draw
from tests.acceptance.screeners import fit_screener, split_complete_rows


def assert_meets_targets(result, max_length):
    assert result["items"]["mean"] <= max_length
    assert result["miss_rate"] <= 0.02
    assert result["false_alarm_rate"] <= 0.005
    assert result["estimate"]["shortened"]["coverage"] >= 0.93


def test_auto_meets_targets_on_spi135(admin, upload_reference, run_simulation):
    training, validation = (upload_reference("banks/spi135.csv", row, None, 2) for row in (0, 1))
    assert_meets_targets(run_simulation(admin.run_calibration(training, [557]), validation), 48)


def test_auto_meets_targets_on_tmas50():
    training, validation = split_complete_rows("banks/tmas50.csv")
    result = validation_figures.run_simulation(fit_screener(training, 41), validation)
    assert_meets_targets(result, 19)


def test_300_rows_shorten_promis28():
    """These are the first 20 of the 100 draws in docs/methods/validation.md."""
    draws = [run_draw("banks/promis28.csv", seed) for seed in range(20)]
    items, miss_rates, false_alarm_rates = np.array(draws).T
    assert items.mean() <= 8
    assert (miss_rates > 0.02).mean() <= 0.05
    assert (false_alarm_rates > 0.005).mean() <= 0.1
