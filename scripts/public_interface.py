"""Describe the public interface as JSON, so that tests can compare it with each release's."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, get_origin

import typer

import askless_engines
from askless.cli import app
from askless.core.settings import Settings
from askless.server.application import create_app
from askless_engines import contract

# The names that the manual gives, by module. `list_python_names` adds two modules' `__all__`.
DOCUMENTED_NAMES = {
    "askless.datasets.reading.mapping": "Mapping",
    "askless.datasets.reading.reader": "read_responses",
    "askless.instruments.builtin": "builtin_instrument",
    "askless.screeners.builtin": "builtin_calibration",
    "askless_engines": "Responses.take Stepper.step_one",
    "askless_engines.contract": "Engine.fit Engine.load Model.describe Model.predict",
    "askless_engines.drawing": "to_svg",
    "askless_engines.latent.drift": "check_drift",
    "askless_engines.latent.fitting": "fit_latent_classes search_classes",
    "askless_engines.latent.graded": "GradedModel.as_latent_classes GradedModel.eap fit_graded",
    "askless_engines.latent.partial_credit": "fit_partial_credit",
    "askless_engines.studies.catalog": "run_study",
    "askless_engines.studies.scales.one_factor": "one_factor_fit",
    "askless_engines.studies.scales.results": "ScalesResult",
    "askless_engines.studies.trees.options": "TreesOptions",
    "askless_engines.studies.trees.study": "run",
}
# Its Python code blocks form one program.
EXAMPLE_PAGE = "reference/python.md"


def describe_interface(docs_directory: Path) -> dict[str, Any]:
    """Return every part of the interface that a program may rely on."""
    return {
        "openapi": describe_openapi(),
        "commands": describe_commands(),
        "settings": describe_settings(),
        "python": {name: describe_parameters(name) for name in list_python_names()},
        "examples": re.findall(
            r"```python\n(.*?)```", (docs_directory / EXAMPLE_PAGE).read_text(), re.S
        ),
    }


def describe_openapi() -> dict[str, Any]:
    with TemporaryDirectory() as data_directory:
        return create_app(Settings(data_dir=data_directory)).openapi()


def describe_settings() -> dict[str, Any]:
    """Return the JSON schema of the settings, with each one's type, bounds and default."""
    return Settings.model_json_schema()


def describe_commands() -> dict[str, dict[str, Any]]:
    """Return each command's parameters, keyed by flag or by argument position."""
    return dict(_walk_commands(typer.main.get_command(app), "askless"))


def describe_parameters(name: str) -> list[dict[str, Any]]:
    """Return the parameters of the object `module:attribute`, or none of a constant or alias."""
    target = resolve_name(name)
    if not callable(target) or get_origin(target):
        return []
    return [
        {
            "name": parameter.name,
            "kind": parameter.kind.name,
            "required": parameter.default is parameter.empty and "VAR_" not in parameter.kind.name,
        }
        for parameter in inspect.signature(target).parameters.values()
    ]


def list_python_names() -> list[str]:
    """Return each public name, as `module:attribute`."""
    names = [
        f"{module.__name__}:{name}"
        for module in (askless_engines, contract)
        for name in module.__all__
    ]
    for module, attributes in DOCUMENTED_NAMES.items():
        names += [f"{module}:{attribute}" for attribute in attributes.split()]
    return sorted(names)


def _walk_commands(command: Any, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    yield name, dict(_describe_command_parameters(command))
    if hasattr(command, "list_commands"):
        for child in command.list_commands(None):
            yield from _walk_commands(command.get_command(None, child), f"{name} {child}")


def _describe_command_parameters(command: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        description = {
            "required": parameter.required,
            "takes_value": not getattr(parameter, "is_flag", False),
            "repeatable": parameter.multiple or parameter.nargs == -1,
            "default": None if parameter.default is None else str(parameter.default),
            "choices": sorted(getattr(parameter.type, "choices", ())),
        }
        if parameter in arguments:
            yield f"argument {arguments.index(parameter) + 1}", description
        else:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield flag, description
