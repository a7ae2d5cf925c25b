import pytest

from askless_engines import (
    InputError,
    calibrate,
    calibrate_fixed,
    draw_sample,
    engine_names,
    simulate,
)
from askless_engines.contract import Capabilities
from askless_engines.registry import find_plugins, get_capabilities, get_engine
from tests.engines.factories import INSTRUMENT, build_request, generate_responses

PLUGIN_SOURCE = """
import numpy as np
from askless_engines.contract import Prediction
from askless_engines.frozen import Frozen
from askless_engines.report import Report


class Backwards:
    description = "Asks the last item first."
    options = Frozen
    predicts_outcomes = False
    survives_refitting = True

    def fit(self, training, options, progress):
        return {}

    def load(self, model, instrument, target):
        return self

    def predict(self, answers):
        last = np.where(answers == -1, np.arange(answers.shape[1]), -1).max(axis=1)
        return Prediction(last, np.full((len(answers), 1), np.nan))

    def describe(self, rule):
        return Report()


ENGINE = Backwards()
"""


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    (tmp_path / "backwards_engine.py").write_text(PLUGIN_SOURCE)
    metadata = tmp_path / "backwards_engine-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: backwards-engine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[askless.engines]\nbackwards = backwards_engine:ENGINE\nlscat = backwards_engine:ENGINE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    find_plugins.cache_clear()
    get_engine.cache_clear()
    yield
    find_plugins.cache_clear()
    get_engine.cache_clear()


def test_entry_point_registers_engine(installed_plugin):
    assert engine_names()[-1] == "backwards"
    calibration = calibrate(generate_responses(300), build_request("backwards"))
    assert simulate(calibration, generate_responses(1)).get_asked_items(0)[:3].tolist() == [7, 6, 5]
    assert calibration.performance["accuracy"] == 1


def test_plugin_cannot_replace_builtin_engine(installed_plugin):
    assert engine_names().count("lscat") == 1
    assert get_engine("lscat").predicts_outcomes


def test_unknown_engine_error_lists_names():
    with pytest.raises(InputError, match="lscat, factor_mixture, curtailment, tree, irt, fixed"):
        get_engine("oracle")


@pytest.mark.parametrize("name", ["backwards", "uninstalled"])
def test_undeclared_capabilities_have_defaults(installed_plugin, name):
    assert get_capabilities(name) == Capabilities(needs_data=True, get_population=None)


def test_plugin_without_population_samples_from_baseline(installed_plugin):
    calibration = calibrate(generate_responses(300), build_request("backwards"))
    assert draw_sample(calibration, 20).full_form.sum() == 20


def test_plugin_can_declare_that_it_needs_no_data(installed_plugin, monkeypatch):
    with pytest.raises(InputError, match="needs a dataset"):
        calibrate_fixed(INSTRUMENT, build_request("backwards"))
    capabilities = Capabilities(needs_data=False)
    monkeypatch.setattr(get_engine("backwards"), "capabilities", capabilities, raising=False)
    calibration = calibrate_fixed(INSTRUMENT, build_request("backwards"))
    assert simulate(calibration, generate_responses(1)).get_asked_items(0)[0] == 7
