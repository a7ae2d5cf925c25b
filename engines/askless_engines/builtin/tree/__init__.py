"""The `tree` engine: asks the items along one path of a CART decision tree."""

from askless_engines.builtin.tree.model import TreeModel, fit_stored_tree
from askless_engines.builtin.tree.schema import StoredTree, TreeOptions
from askless_engines.config.request import Target
from askless_engines.contract import Engine, Json, Model, Training
from askless_engines.core.progress import Progress
from askless_engines.data.instrument import Instrument
from askless_engines.frozen import Frozen


class TreeEngine:
    """Implements `Engine` for decision trees."""

    description = "Follows one decision tree, which can be printed and checked by hand."
    options: type[Frozen] = TreeOptions
    predicts_outcomes = True
    # A refit has different leaves, so thresholds tuned on one tree do not transfer.
    survives_refitting = False

    def fit(self, training: Training, options: TreeOptions, progress: Progress) -> Json:
        """Grow a tree, and return it as `StoredTree` JSON."""
        return fit_stored_tree(training, options).model_dump(mode="json", exclude_none=True)

    def load(self, model: Json, instrument: Instrument, target: Target) -> Model:
        """Validate a stored tree, and prepare it for prediction."""
        return TreeModel(StoredTree.model_validate(model), instrument, target)


ENGINE: Engine = TreeEngine()
