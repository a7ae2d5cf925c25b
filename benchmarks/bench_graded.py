"""Item response fits against R's mirt, in CPU time, on the same rows and 61 quadrature nodes."""

from collections.abc import Callable, Iterator

from askless_engines.data.responses import Responses
from askless_engines.latent.graded import fit_graded
from askless_engines.latent.item_response import ItemResponseModel
from askless_engines.latent.partial_credit import fit_partial_credit
from benchmarks.harness import PHQ9_FILE, TMAS50_FILE, Result, load_reference, measure_cpu
from benchmarks.peers import run_r_script

PROMIS28_FILE = "banks/promis28.csv"


def run_benchmark() -> Iterator[Result]:
    for name in (PHQ9_FILE, TMAS50_FILE):
        yield _compare_fit("Graded response", fit_graded, "graded", name, min_ratio=3)
    for name in (PHQ9_FILE, PROMIS28_FILE, TMAS50_FILE):
        yield _compare_fit("Partial credit", fit_partial_credit, "gpcm", name, min_ratio=10)


def _compare_fit(
    label: str,
    fit_model: Callable[[Responses], ItemResponseModel],
    mirt_item_type: str,
    file_name: str,
    min_ratio: float,
) -> Result:
    responses = load_reference(file_name)
    seconds, model = measure_cpu(fit_model, responses)
    log_likelihood = model.log_likelihood
    assert log_likelihood is not None
    peer = run_r_script("mirt.R", responses, mirt_item_type)
    return Result(
        f"{label} fit, {responses.instrument.id}",
        seconds,
        peer_name="mirt",
        peer_value=peer["seconds"],
        min_ratio=min_ratio,
        is_correct=log_likelihood >= peer["log_likelihood"] - 0.1,
        note=f"log-likelihood {log_likelihood:.2f} and {peer['log_likelihood']:.2f}",
    )
