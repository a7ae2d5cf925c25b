"""The peer programs that Askless is compared with. None is a dependency of the product."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from askless_engines.data.responses import Responses
from benchmarks.harness import MissingRequirementError, load_reference, measure_call

CLASS_COUNT = 6
START_COUNT = 10


class PeerFit(NamedTuple):
    seconds: float
    log_likelihood: float


@cache
def fit_stepmix(file_name: str) -> PeerFit:
    """Fit StepMix to a reference file's complete rows, with its default convergence criteria."""
    try:
        from stepmix.stepmix import StepMix
    except ImportError:
        raise MissingRequirementError("run `pip install -r benchmarks/requirements.txt`") from None
    responses = load_reference(file_name, complete_only=True)
    answers = responses.answers.astype(int)
    measurement = "binary" if responses.scoring.option_counts.max() == 2 else "categorical"
    model = StepMix(
        CLASS_COUNT, measurement=measurement, n_init=START_COUNT, random_state=0, progress_bar=0
    )
    seconds, _ = measure_call(model.fit, answers)
    return PeerFit(seconds, log_likelihood=float(model.score(answers)) * len(answers))


def run_r_script(script_name: str, responses: Responses, *arguments: object) -> dict[str, Any]:
    """Run an R script of this directory on a CSV of item scores, and return the JSON it prints.

    The script does its own timing, which excludes R's start-up.
    """
    rscript = shutil.which("Rscript")
    if rscript is None:
        raise MissingRequirementError("put the Rscript of conda-forge's r-mirtcat on PATH")
    scores = responses.scoring.get_item_scores(responses.answers) - responses.scoring.min_scores
    with TemporaryDirectory() as directory:
        scores_path = Path(directory, "scores.csv")
        np.savetxt(scores_path, scores, fmt="%g", delimiter=",")
        command = [rscript, Path(__file__).with_name(script_name), scores_path, *arguments]
        process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode:
        raise MissingRequirementError(f"{script_name} failed: {process.stderr.strip()}")
    return json.loads(process.stdout.splitlines()[-1])
