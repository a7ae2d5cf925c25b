"""Agreement with published figures: the LSCAT paper's tables, and fits by poLCA and mirt."""

from typing import NamedTuple

import pytest

CALIBRATION_FILE = "nhanes/phq9_calibration.csv"
VALIDATION_FILE = "nhanes/phq9_validation.csv"
PAPER_LSCAT_OPTIONS = {"selection": "shift", "smoothing": 0}


class Replication(NamedTuple):
    model: dict
    mean_items: float
    kappa: float


@pytest.fixture
def replicate_paper(admin, upload_reference, run_simulation):
    def calibrate_and_simulate(engine, cutoff, certainty, options):
        """Follow the paper: no always-asked items, and 10,000 validation rows."""
        request = {"stopping": {"certainty": certainty}, "always_ask": [], "options": options}
        calibration = admin.run_calibration(
            upload_reference(CALIBRATION_FILE), [cutoff], engine=engine, **request
        )
        result = run_simulation(calibration, upload_reference(VALIDATION_FILE, 0, 10_000))
        return Replication(calibration["model"], result["items"]["mean"], result["kappa"])

    return calibrate_and_simulate


@pytest.mark.parametrize(
    ("cutoff", "certainty", "mean_items", "kappa"),
    [
        (5, 0.95, 3.248, 0.947),
        (5, 0.99, 4.613, 0.991),
        (10, 0.95, 1.789, 0.921),
        (10, 0.99, 3.045, 0.985),
    ],
)
def test_lscat_reproduces_paper(replicate_paper, cutoff, certainty, mean_items, kappa):
    actual = replicate_paper("lscat", cutoff, certainty, PAPER_LSCAT_OPTIONS)
    assert actual.mean_items == pytest.approx(mean_items, abs=0.02)
    assert actual.kappa == pytest.approx(kappa, abs=0.003)
    assert actual.model["classes"] == 6
    assert actual.model["log_likelihood"] == pytest.approx(-53696.85, abs=0.1)


@pytest.mark.parametrize(
    ("cutoff", "certainty", "mean_items", "kappa"),
    [(5, 0.9375, 3.863, 0.955), (10, 0.96, 1.786, 0.896)],
)
def test_curtailment_reproduces_paper(replicate_paper, cutoff, certainty, mean_items, kappa):
    actual = replicate_paper("curtailment", cutoff, certainty, {})
    assert actual.mean_items == pytest.approx(mean_items, abs=0.02)
    assert actual.kappa == pytest.approx(kappa, abs=0.003)


@pytest.mark.parametrize(
    ("cp", "depth", "mean_items", "kappa"), [(0.007, 5, 3.982, 0.826), (0.0015, 6, 4.780, 0.854)]
)
def test_tree_is_no_worse_than_paper(replicate_paper, cp, depth, mean_items, kappa):
    actual = replicate_paper("tree", 5, 0.5, {"cp": cp, "max_depth": depth})
    assert actual.mean_items <= mean_items + 0.1
    assert actual.kappa >= kappa - 0.01


@pytest.mark.parametrize(
    ("name", "cutoff", "log_likelihoods"),
    [
        ("carcinoma", 11, {2: -317.2568, 3: -293.705}),
        ("values", 7, {2: -504.4677, 3: -503.3011}),
        ("gss82", 6, {2: -2783.268, 3: -2754.545}),
        ("election", 27, {2: -17344.92, 3: -16714.66}),
    ],
)
def test_latent_classes_match_published_log_likelihoods(
    admin, upload_reference, name, cutoff, log_likelihoods
):
    dataset_id = upload_reference(f"latent-class/{name}.csv", row_filter=all)
    for class_count, expected in log_likelihoods.items():
        calibration = admin.run_calibration(
            dataset_id, [cutoff], options={"classes": class_count, "smoothing": 0}
        )
        assert calibration["model"]["log_likelihood"] == pytest.approx(expected, abs=0.01)


def test_graded_response_model_matches_mirt(admin, upload_reference):
    model = admin.run_calibration(upload_reference(CALIBRATION_FILE), engine="irt")["model"]
    first, *_, last = ([item["a"], *item["b"]] for item in model["parameters"].values())
    assert model["log_likelihood"] == pytest.approx(-54568.86, abs=0.5)
    assert first == pytest.approx([2.250, 0.917, 1.815, 2.308], abs=0.02)
    assert last == pytest.approx([2.270, 2.227, 2.893, 3.274], abs=0.02)
