"""A maximum-likelihood latent class fit against StepMix, with the same rows, classes and starts."""

from collections.abc import Iterator

from askless_engines.latent.fitting import fit_latent_classes
from benchmarks.harness import (
    PHQ9_FILE,
    SPI135_FILE,
    TMAS50_FILE,
    Result,
    load_reference,
    measure_call,
)
from benchmarks.peers import CLASS_COUNT, START_COUNT, fit_stepmix

MIN_RATIOS = {PHQ9_FILE: 150, TMAS50_FILE: 30, SPI135_FILE: 30}


def run_benchmark() -> Iterator[Result]:
    for file_name, min_ratio in MIN_RATIOS.items():
        responses = load_reference(file_name, complete_only=True)
        answers, option_counts = responses.answers, responses.scoring.option_counts
        seconds, fit = measure_call(
            fit_latent_classes, answers, option_counts, CLASS_COUNT, START_COUNT, smoothing=0
        )
        peer = fit_stepmix(file_name)
        yield Result(
            f"Latent class fit, {responses.instrument.id}",
            seconds,
            peer_name="StepMix",
            peer_value=peer.seconds,
            min_ratio=min_ratio,
            is_correct=fit.log_likelihood >= peer.log_likelihood - 0.1,
            note=f"log-likelihood {fit.log_likelihood:.2f} and {peer.log_likelihood:.2f}",
        )
