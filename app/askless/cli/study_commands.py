"""`askless study KIND`, and `askless simulate` as a shortcut for the most common kind."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from askless.cli.arguments import (
    INSTRUMENT_OPTION,
    AsJson,
    Force,
    MappingJson,
    OutputDirectory,
    RequestCommand,
    RequestJson,
    ResponsesPath,
    ScreenerSource,
    create_command_class,
)
from askless_engines.core.errors import InputError

if TYPE_CHECKING:
    from askless_engines.data.instrument import Instrument
    from askless_engines.runtime.calibration import Calibration

# The parameters of `_run_study_command` that only some kinds of study take.
_KINDS_BY_PARAMETER = {
    "calibration_source": ("simulation", "consistency"),
    "validation_file": ("engines",),
    "validation_mapping": ("engines",),
}


class _StudyGroup(TyperGroup):
    """A group with a command for each kind in the study catalog, built on demand."""

    def list_commands(self, ctx: Any) -> list[str]:
        from askless_engines.studies.catalog import STUDIES

        return list(STUDIES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        from askless.cli.flags import build_flags
        from askless_engines.studies.catalog import STUDIES

        kind = cmd_name.replace("-", "_")
        if kind not in STUDIES:
            detail = f"There is no study {cmd_name!r}. The kinds of study are {', '.join(STUDIES)}."
            raise InputError("unknown_study", detail)
        help_text = STUDIES[kind].__doc__
        kind_app = typer.Typer(add_completion=False, rich_markup_mode=None)
        register = kind_app.command(kind, cls=RequestCommand, help=help_text, short_help=help_text)
        register(_run_study_command)
        command = typer.main.get_command(kind_app)
        parameters = [each for each in command.params if _has_parameter(kind, each.name)]
        command.params = [*parameters, *build_flags(STUDIES[kind])]
        return command


def _has_parameter(kind: str, name: str | None) -> bool:
    return name not in _KINDS_BY_PARAMETER or kind in _KINDS_BY_PARAMETER[name]


app = typer.Typer()
app.add_typer(
    typer.Typer(cls=_StudyGroup, help="Run a study on a file of responses.", no_args_is_help=True),
    name="study",
)


@app.command(
    "simulate",
    cls=create_command_class("askless_engines.studies.simulation.options:SimulationOptions"),
)
def run_simulation(
    context: typer.Context,
    screener: ScreenerSource,
    file: ResponsesPath,
    mapping: MappingJson = None,
    request_json: RequestJson = None,
    output_directory: OutputDirectory = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Replay a file of responses through a screener."""
    _run_study_command(
        context,
        file,
        calibration_source=screener,
        mapping=mapping,
        request_json=request_json,
        output_directory=output_directory,
        as_json=as_json,
        force=force,
    )


def _run_study_command(
    context: typer.Context,
    file: ResponsesPath,
    instrument_source: Annotated[str | None, INSTRUMENT_OPTION] = None,
    calibration_source: Annotated[
        str | None,
        typer.Option("--calibration", metavar="FILE", help="A calibration file, or phq9 or gad7."),
    ] = None,
    mapping: MappingJson = None,
    validation_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Other respondents' responses, to test on.")
    ] = None,
    validation_mapping: Annotated[
        str | None, typer.Option(metavar="JSON", help="How to read them. Default --mapping.")
    ] = None,
    request_json: RequestJson = None,
    output_directory: OutputDirectory = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Run the kind of study that the command's name selects, and emit its report."""
    from askless.cli.documents import read_calibration
    from askless.cli.flags import build_request
    from askless.cli.output_files import OutputWriter
    from askless.cli.reports import emit_report
    from askless.cli.responses import ResponseFile
    from askless.cli.terminal import show_progress
    from askless_engines.studies.catalog import STUDIES, run_study

    kind = "simulation" if context.command.name == "simulate" else str(context.command.name)
    options = build_request(context, request_json) | {"kind": kind}
    if "target" in STUDIES[kind].model_fields:
        options.setdefault("target", {})  # so that an error names its fields, which have flags
    # The columns that these requests name are kept when the responses are read.
    requests = [STUDIES[kind].model_validate(options).model_dump()]
    inputs: dict[str, Any] = {}
    if calibration_source:
        inputs["calibration"] = read_calibration(calibration_source)
        requests.append(inputs["calibration"].request.model_dump())
    elif kind == "simulation":
        raise InputError("calibration_required", "Give the --calibration to simulate.")
    instrument = _resolve_instrument(instrument_source, inputs.get("calibration"))

    json_sources = [instrument_source, calibration_source, mapping, validation_mapping]
    writer = OutputWriter([file, validation_file, request_json, *json_sources], force=force)
    writer.validate_directory(output_directory)
    responses = ResponseFile(file, mapping).load_responses(instrument, *requests)
    if validation_file:
        source = ResponseFile(
            validation_file, validation_mapping or mapping, "--validation-mapping"
        )
        inputs["validation"] = source.load_responses(instrument, *requests)
    with show_progress("Working") as progress:
        report = run_study(responses, options, progress, **inputs)
    emit_report(report, writer, output_directory, as_json=as_json)


def _resolve_instrument(source: str | None, calibration: "Calibration | None") -> "Instrument":
    """Return the instrument of `--instrument`, else the calibration's, else one with no items."""
    from askless.cli.documents import read_instrument
    from askless_engines.data.instrument import EMPTY_INSTRUMENT

    if source:
        return read_instrument(source)
    return calibration.instrument if calibration else EMPTY_INSTRUMENT
