import subprocess
import sys

import numpy as np
import pytest

from askless_engines.calibration.pipeline import calibrate
from askless_engines.config.request import CalibrationRequest
from askless_engines.core.arrays import UNASKED
from askless_engines.core.errors import InputError
from askless_engines.evaluation.simulation import simulate
from askless_engines.latent.baseline import fit_baseline
from askless_engines.latent.drift import MIN_SESSIONS, check_drift
from askless_engines.latent.fitting import fit_latent_classes
from tests.engines.latent.synthetic import sample_graded_model, sample_graded_responses
from tests.reference import build_numbered_instrument, reference_responses

TRUE_MODEL = sample_graded_model(9, 4, np.random.default_rng(0))
CALIBRATION_SAMPLE = sample_graded_responses(TRUE_MODEL, 4_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def baseline():
    return fit_baseline(CALIBRATION_SAMPLE, seed=0)


def simulate_early_stopping(answers, rng):
    """Truncate each row once its running mean is extreme, with 5% dropout at each item."""
    mean = answers.cumsum(axis=1) / np.arange(1, answers.shape[1] + 1)
    stops = ((mean <= 0.5) | (mean >= 2.5)) & (np.arange(answers.shape[1]) >= 1)
    stops |= rng.random(answers.shape) < 0.05
    return np.where(stops.cumsum(axis=1) - stops > 0, UNASKED, answers).astype(np.int8)


def sample_patients(count, seed=2, mean=0.0, std=1.0):
    rng = np.random.default_rng(seed)
    return TRUE_MODEL.sample_answers(rng.normal(mean, std, count).round(2), rng)


def check_session_drift(baseline, answers):
    sessions = simulate_early_stopping(answers, np.random.default_rng(3))
    return check_drift(baseline, CALIBRATION_SAMPLE.instrument, sessions)


@pytest.mark.parametrize("count", [60, 500, 100_000])
def test_same_population_is_not_flagged(baseline, count):
    drift = check_session_drift(baseline, sample_patients(count))
    assert (drift.flagged, drift.reasons, drift.sessions) == (False, (), count)


def test_small_baseline_error_is_not_flagged():
    answers = sample_patients(20_000)
    for start in range(0, 2_000, 100):
        small_baseline = fit_baseline(CALIBRATION_SAMPLE.take(slice(start, start + 100)), seed=0)
        assert not check_session_drift(small_baseline, answers).flagged


@pytest.mark.parametrize(("mean", "direction"), [(0.5, "higher"), (-0.5, "lower")])
def test_shifted_population_is_flagged(baseline, mean, direction):
    answers, baseline_totals = (
        sample_patients(1_000, mean=mean),
        CALIBRATION_SAMPLE.answers.sum(axis=1),
    )
    drift = check_session_drift(baseline, answers)
    assert drift.reasons[0].startswith(f"Patients score {direction}")
    true_shift = (answers.sum(axis=1).mean() - baseline_totals.mean()) / baseline_totals.std()
    assert drift.signs[0].shift == pytest.approx(true_shift, abs=0.1)


def test_level_equals_mean_shift_on_full_forms(baseline):
    answers, baseline_totals = (
        sample_patients(1_000, mean=0.3),
        CALIBRATION_SAMPLE.answers.sum(axis=1),
    )
    level = check_drift(baseline, CALIBRATION_SAMPLE.instrument, answers).signs[0]
    true_shift = (answers.sum(axis=1).mean() - baseline_totals.mean()) / baseline_totals.std()
    assert level.shift == pytest.approx(true_shift, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_small_shift_is_detected_on_long_instrument(seed):
    rng = np.random.default_rng(seed)
    true_model = sample_graded_model(60, 4, rng)
    calibration_sample = sample_graded_responses(true_model, 1_000, rng)
    long_baseline = fit_baseline(calibration_sample, seed)

    def is_flagged(mean):
        sessions = simulate_early_stopping(
            true_model.sample_answers(rng.normal(mean, 1, 1_000).round(2), rng), rng
        )
        return check_drift(long_baseline, calibration_sample.instrument, sessions).flagged

    assert [is_flagged(mean) for mean in (-0.3, 0, 0.3)] == [True, False, True]


def test_spread_change_is_flagged(baseline):
    (reason,) = check_session_drift(baseline, sample_patients(2_000, std=0.5)).reasons
    assert "less widely spread" in reason


def test_shifted_item_is_identified(baseline):
    answers = sample_patients(2_000)
    answers[:, 6] = np.minimum(answers[:, 6] + 1, 3)
    (reason,) = check_session_drift(baseline, answers).reasons
    assert reason.startswith("Item q6 scores higher")


def test_min_sessions_excludes_empty_sessions(baseline):
    answers = sample_patients(200, mean=3)
    answers[MIN_SESSIONS - 1 :] = UNASKED
    drift = check_session_drift(baseline, answers)
    assert (drift.flagged, drift.signs, drift.sessions) == (False, (), MIN_SESSIONS - 1)
    assert check_session_drift(baseline, answers[:0]).sessions == 0


def test_refit_on_adaptive_sessions_recovers_population():
    answers = sample_patients(8_000, mean=0.6)
    sessions = simulate_early_stopping(answers, np.random.default_rng(3))
    model = fit_latent_classes(
        sessions, CALIBRATION_SAMPLE.scoring.option_counts, 5, starts=3
    ).model
    totals = model.arrays.sample_answers(50_000, np.random.default_rng(4)).sum(axis=1)
    assert totals.mean() == pytest.approx(answers.sum(axis=1).mean(), abs=0.4)


@pytest.mark.parametrize("engine", ["lscat", "irt", "curtailment", "tree"])
def test_only_clinical_sample_is_flagged(engine):
    request = CalibrationRequest(engine=engine, target={"cutoffs": [10]})
    calibration = calibrate(reference_responses("nhanes/phq9_calibration.csv"), request)
    population = reference_responses("nhanes/phq9_outcomes.csv")
    clinical_sample = population.take(
        np.flatnonzero(population.get_column("saw_professional") == 1)[:200]
    )

    def is_flagged(responses):
        asked = simulate(calibration, responses).item_order > 0
        sessions = np.where(asked, responses.answers, UNASKED)
        return check_drift(calibration.baseline, calibration.instrument, sessions).flagged

    assert not is_flagged(reference_responses("nhanes/phq9_validation.csv"))
    assert is_flagged(clinical_sample)


def test_baseline_rejects_different_instrument(baseline):
    baseline.check_instrument(CALIBRATION_SAMPLE.instrument)
    with pytest.raises(InputError, match="does not have the items"):
        baseline.check_instrument(build_numbered_instrument({"q0": range(4)}))


def test_drift_module_does_not_import_scipy():
    code = "import sys, askless_engines.latent.drift; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
