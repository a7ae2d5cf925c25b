"""EM from several starts at once, accelerated by SQUAREM (Varadhan and Roland, 2008).

Parameters are arrays of shape (start_count, row_count, column_count), with one matrix per start.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from askless_engines.core.arrays import Floats
from askless_engines.core.progress import Progress, ignore_progress

# Maps parameters to their objective values, shape (start_count,), and their EM update.
EMStep = Callable[[Floats], tuple[Floats, Floats]]
# Maps extrapolated parameters back into the feasible set.
Projection = Callable[[Floats], Floats]

_MAX_CYCLES = 200
# A start is dropped if, at its current rate, it needs more cycles to reach the best objective.
_PRUNING_HORIZON_CYCLES = 30
_INITIAL_MAX_STEP_LENGTH = 4.0


class SquaremResult(NamedTuple):
    """The best start, with `parameters` of shape (1, row_count, column_count)."""

    objective_value: float
    parameters: Floats


def run_squarem(
    run_em_step: EMStep,
    project_parameters: Projection,
    initial_parameters: Floats,
    tolerance: float,
    progress: Progress = ignore_progress,
    objective_to_exceed: float = -np.inf,
) -> SquaremResult:
    """Maximize the EM objective from each start, and return the best result.

    Args:
        run_em_step: Evaluates the objective and applies one EM update.
        project_parameters: Makes extrapolated parameters feasible.
        initial_parameters: Array of shape (start_count, row_count, column_count).
        tolerance: A start converges when its objective gains at most this over two cycles.
        progress: Receives an estimate of the fraction completed.
        objective_to_exceed: A start is abandoned once it is not expected to reach this value.
    """
    parameters = initial_parameters
    best = SquaremResult(-np.inf, parameters[:1])
    values_one_cycle_ago = values_two_cycles_ago = np.full(len(parameters), -np.inf)
    max_step_lengths = np.full(len(parameters), _INITIAL_MAX_STEP_LENGTH)
    for cycle in range(_MAX_CYCLES):
        progress(cycle / (cycle + 5))  # The number of cycles is not known in advance.
        objective_values, parameters, max_step_lengths = _run_cycle(
            run_em_step, project_parameters, parameters, max_step_lengths
        )
        if objective_values.max() > best.objective_value:
            best_index = objective_values.argmax()
            best = SquaremResult(float(objective_values[best_index]), parameters[[best_index]])

        two_cycle_gains = objective_values - values_two_cycles_ago
        forecast_values = objective_values + two_cycle_gains * _PRUNING_HORIZON_CYCLES / 2
        required_value = max(best.objective_value, objective_to_exceed)
        is_active = (two_cycle_gains > tolerance) & (forecast_values >= required_value)
        if not is_active.any():
            break
        parameters, max_step_lengths = parameters[is_active], max_step_lengths[is_active]
        values_two_cycles_ago = values_one_cycle_ago[is_active]
        values_one_cycle_ago = objective_values[is_active]
    return best


def _run_cycle(
    run_em_step: EMStep,
    project_parameters: Projection,
    parameters: Floats,
    max_step_lengths: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Run two EM steps, extrapolate along them, and stabilize with a third EM step.

    With the EM map F, r = F(x) - x and v = F(F(x)) - 2 F(x) + x, the extrapolation is

        x + 2 s r + s^2 v,  where s = |r| / |v|, clipped to [1, max_step_length].

    A start whose objective decreases falls back to F(F(x)), with a smaller maximum step length.

    Returns:
        The objective values, the parameters and the maximum step lengths for the next cycle.
    """
    _, first_update = run_em_step(parameters)
    em_values, second_update = run_em_step(first_update)
    first_difference = first_update - parameters
    second_difference = second_update - 2 * first_update + parameters
    squared_lengths = np.square(first_difference).sum(axis=(1, 2)) / (
        np.square(second_difference).sum(axis=(1, 2)) + 1e-300
    )
    step_lengths = np.clip(np.sqrt(squared_lengths), 1, max_step_lengths)

    step = step_lengths[:, None, None]
    extrapolated = parameters + 2 * step * first_difference + step**2 * second_difference
    extrapolated_values, stabilized = run_em_step(project_parameters(extrapolated))

    is_accepted = extrapolated_values >= em_values
    increased_limits = np.maximum(max_step_lengths, 2 * step_lengths)
    decreased_limits = np.maximum(step_lengths / 2, 2)
    return (
        np.where(is_accepted, extrapolated_values, em_values),
        np.where(is_accepted[:, None, None], stabilized, second_update),
        np.where(is_accepted, increased_limits, decreased_limits),
    )
