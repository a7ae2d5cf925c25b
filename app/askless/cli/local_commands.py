"""Commands that need no database: `try`, `sample` and `calibrate`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from askless.cli.arguments import (
    INSTRUMENT_OPTION,
    AsJson,
    Force,
    MappingJson,
    OutputDirectory,
    RequestJson,
    ScreenerSource,
    create_command_class,
)

app = typer.Typer()


@app.command("try")
def try_screener(
    screener: ScreenerSource = "phq9",
    language: Annotated[str, typer.Option(help="The questions' language, such as es.")] = "en",
    as_json: AsJson = False,
) -> None:
    """Answer a screener in the terminal. Nothing is stored."""
    from askless.cli.documents import read_calibration
    from askless.cli.interview import InMemorySession, print_result, run_interview
    from askless.cli.terminal import print_json

    session = InMemorySession(read_calibration(screener), language)
    run_interview(session)
    if as_json:
        print_json(session.to_json())
    else:
        print_result(session)
    if session.decision is None:
        raise typer.Exit(1)


@app.command("sample")
def write_sample(
    file: Annotated[Path | None, typer.Argument(help="Default standard output.")] = None,
    row_count: Annotated[
        int, typer.Option("--rows", min=1, max=1_000_000, help="The number of respondents.")
    ] = 5_000,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="The random seed.")] = 0,
    force: Force = False,
) -> None:
    """Write synthetic PHQ-9 responses, as CSV."""
    from askless.cli.output_files import OutputWriter
    from askless.cli.terminal import print_stderr
    from askless.screeners.sample import generate_sample_csv

    if file:
        writer = OutputWriter(force=force)
        writer.validate_file(file)
        writer.save_result(file, generate_sample_csv(row_count, seed))
    else:
        sys.stdout.buffer.write(generate_sample_csv(row_count, seed).encode())
        sys.stdout.flush()
    print_stderr(
        f"Wrote {row_count:,} synthetic rows, drawn from the built-in model. "
        "None is a real person's."
    )


@app.command(
    "calibrate", cls=create_command_class("askless_engines.config.request:AutoCalibrationRequest")
)
def run_calibration(
    context: typer.Context,
    instrument_source: Annotated[str, INSTRUMENT_OPTION],
    file: Annotated[
        Path | None, typer.Argument(help="Responses. `fixed` and --parameters need none.")
    ] = None,
    mapping: MappingJson = None,
    request_json: RequestJson = None,
    parameter_file: Annotated[
        Path | None,
        typer.Option("--parameters", metavar="FILE", help="Published item parameters, for irt."),
    ] = None,
    parameter_model: Annotated[
        Literal["graded", "partial_credit"] | None,
        typer.Option(help="Their model, if the file does not say."),
    ] = None,
    parameter_form: Annotated[
        Literal["threshold", "intercept"] | None,
        typer.Option(help="Whether they are for a (theta - b), or for a theta + d."),
    ] = None,
    parameter_scaling: Annotated[
        Literal["logistic", "normal"] | None,
        typer.Option(help="Their metric: normal has the constant 1.7."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The calibration file to write.")
    ] = Path("calibration.json"),
    output_directory: OutputDirectory = None,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Fit an engine to a file of responses, or use published item parameters.

    Give --cutoffs, --outcome, --estimate or --targets. The service imports the resulting file.
    """
    from askless.calibrations.published.table import Conventions
    from askless.cli.documents import read_instrument
    from askless.cli.flags import build_request
    from askless.cli.output_files import OutputWriter
    from askless.cli.parameter_files import add_file_parameters
    from askless.cli.reports import emit_report
    from askless.cli.responses import ResponseFile
    from askless.cli.terminal import print_stderr, show_progress
    from askless_engines.calibration.pipeline import calibrate
    from askless_engines.calibration.published import calibrate_instrument
    from askless_engines.calibration.report import describe
    from askless_engines.config.request import AutoCalibrationRequest
    from askless_engines.runtime.validation import validate_request

    # With an empty `target`, the validation error names its fields, which have flags.
    fields = build_request(context, request_json)
    if not fields.get("targets"):
        fields.setdefault("target", {})
    request = AutoCalibrationRequest.model_validate(fields)
    instrument = read_instrument(instrument_source)
    given = Conventions(model=parameter_model, form=parameter_form, scaling=parameter_scaling)
    if parameter_file:
        fields = add_file_parameters(fields, parameter_file, instrument, given)
        request = AutoCalibrationRequest.model_validate(fields)
    elif given != Conventions():
        raise typer.BadParameter("Give the --parameters that the --parameter-* flags describe.")
    validate_request(request, instrument)
    writer = OutputWriter(
        [file, parameter_file, instrument_source, mapping, request_json], force=force
    )
    writer.validate_file(output)
    writer.validate_directory(output_directory, output)
    if file is None:
        calibration = calibrate_instrument(instrument, request)
    else:
        response_file = ResponseFile(file, mapping)
        responses = response_file.load_responses(
            instrument, request.model_dump(), target=request.target
        )
        with show_progress("Calibrating") as progress:
            calibration = calibrate(responses, request, progress)
    writer.save_result(output, calibration.model_dump_json())
    print_stderr(f"Saved the calibration as {output}.")
    emit_report(describe(calibration), writer, output_directory, as_json=as_json)
