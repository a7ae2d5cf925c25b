"""Looks up engines by name: the built-in ones, and plug-ins registered as entry points."""

from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import NamedTuple, cast

from askless_engines.config.request import AUTO_ENGINE
from askless_engines.contract import Capabilities, Engine
from askless_engines.core.errors import InputError
from askless_engines.frozen import Frozen

ENTRY_POINT_GROUP = "askless.engines"
BUILTIN_ENGINES = ("lscat", "factor_mixture", "curtailment", "tree", "irt", "fixed")
# The engines that `auto` compares. The first wins a tie, and serves if none can be measured.
AUTO_CANDIDATES = ("factor_mixture", "lscat", "irt")

_ENGINE_LABELS = {
    "lscat": "LSCAT",
    "factor_mixture": "Factor mixture",
    "curtailment": "Curtailment",
    "tree": "Tree",
    "irt": "IRT",
    "fixed": "Fixed order",
}


class AutoOptions(Frozen):
    """`auto` has no options."""


class EngineChoice(NamedTuple):
    """What a form or a list shows of one value of a request's `engine`."""

    description: str
    options: type[Frozen]
    predicts_outcomes: bool


def list_engine_choices() -> dict[str, EngineChoice]:
    """Return `auto`, followed by every engine."""
    description = "Compares the engines on these responses, and keeps the shortest."
    choices = {AUTO_ENGINE: EngineChoice(description, AutoOptions, predicts_outcomes=True)}
    for name in engine_names():
        engine = get_engine(name)
        choices[name] = EngineChoice(engine.description, engine.options, engine.predicts_outcomes)
    return choices


def get_engine_label(name: str) -> str:
    """Return an engine's name as reports show it."""
    return _ENGINE_LABELS.get(name, name)


def engine_names() -> tuple[str, ...]:
    """Return the names of the built-in engines, followed by those of the plug-ins."""
    plugin_names = sorted(find_plugins().names)
    return tuple(dict.fromkeys([*BUILTIN_ENGINES, *plugin_names]))


@cache
def find_plugins() -> EntryPoints:
    """Return the plug-ins' entry points. The search reads every installed package's metadata."""
    return entry_points(group=ENTRY_POINT_GROUP)


@cache
def get_engine(name: str) -> Engine:
    """Return the engine `name`, imported on first use. A plug-in cannot replace a built-in one."""
    if name in BUILTIN_ENGINES:
        path = f"askless_engines.builtin.{name}:ENGINE"
        return cast(Engine, EntryPoint(name, path, ENTRY_POINT_GROUP).load())
    for entry_point in find_plugins().select(name=name):
        return cast(Engine, entry_point.load())
    raise InputError(
        "unknown_engine", f"There is no engine {name!r}. Use one of: {', '.join(engine_names())}."
    )


def get_capabilities(name: str) -> Capabilities:
    """Return the capabilities that the engine `name` declares, or else the defaults.

    An uninstalled engine has the defaults, so that its stored calibrations can still be shown.
    """
    try:
        return getattr(get_engine(name), "capabilities", Capabilities())
    except InputError:
        return Capabilities()
