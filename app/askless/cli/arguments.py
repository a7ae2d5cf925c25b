"""The parameters that the commands on local files share. It loads at start-up, so it is light."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from askless_engines.core.errors import InputError

INSTRUMENT_OPTION = typer.Option(
    "--instrument", "-i", metavar="FILE", help="An instrument's JSON file, or phq9 or gad7."
)

ResponsesPath = Annotated[Path, typer.Argument(help="Responses, in any format that uploads take.")]
ScreenerSource = Annotated[str, typer.Argument(help="A calibration file, or phq9 or gad7.")]
MappingJson = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="How to read the responses: inline JSON, or a JSON file."),
]
RequestJson = Annotated[
    str | None,
    typer.Option(
        "--request", metavar="JSON", help="The options as the API takes them. Flags override it."
    ),
]
OutputDirectory = Annotated[
    Path | None,
    typer.Option("--save", metavar="DIRECTORY", help="Save the report, tables and figures here."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite earlier results, but no input.")]


class RequestCommand(TyperCommand):
    """A command that builds an API request. Its errors name flags instead of request fields."""

    def invoke(self, ctx: Any) -> Any:
        from pydantic import ValidationError

        from askless.cli.flags import format_flag_errors, replace_field_names

        flags = {flag for parameter in self.params for flag in parameter.opts}
        try:
            return super().invoke(ctx)
        except ValidationError as error:
            raise InputError("invalid_request", format_flag_errors(error, flags)) from error
        except InputError as error:
            error.message = replace_field_names(error.message, flags)
            raise


def create_command_class(model_path: str) -> type[RequestCommand]:
    """Return a command class with a flag for each field of the model `package.module:Class`.

    The model is imported only when that command is selected.
    """

    class ModelCommand(RequestCommand):
        def make_context(self, *args: Any, **kwargs: Any) -> Any:
            from askless.cli.flags import build_flags

            self.params += build_flags(resolve_name(model_path))
            return super().make_context(*args, **kwargs)

    return ModelCommand
