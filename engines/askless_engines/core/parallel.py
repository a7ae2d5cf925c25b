"""Runs independent tasks on all cores, or on the backend set by `joblib.parallel_config`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed

from askless_engines.core.progress import Progress, ignore_progress, scale_progress

Task = TypeVar("Task")
Result = TypeVar("Result")

_BATCH_SIZE = 20
_FIRST_TASK_PROGRESS = 0.75


def map_in_parallel(
    function: Callable[[Task], Result], tasks: Sequence[Task], progress: Progress = ignore_progress
) -> list[Result]:
    """Apply `function` to each task, and return the results in task order.

    A random task must carry its own seed, so that results do not depend on the core count.
    """
    results: list[Result] = []
    for result in _start_tasks(function, tasks):
        results.append(result)
        progress(len(results) / len(tasks))
    return results


def map_long_tasks(
    function: Callable[[Task, Progress], Result], tasks: Sequence[Task], progress: Progress
) -> list[Result]:
    """Apply `function` to a few long tasks, running the first in this process.

    Worker processes cannot report progress, so only the first task does. It should be the
    longest, because the others run concurrently and are counted only after it ends.
    """
    first_task, *other_tasks = tasks
    if not other_tasks:
        return [function(first_task, progress)]
    other_results = _start_tasks(lambda task: function(task, ignore_progress), other_tasks)
    results = [function(first_task, scale_progress(progress, 0, _FIRST_TASK_PROGRESS))]
    other_progress = scale_progress(progress, _FIRST_TASK_PROGRESS, 1)
    for result in other_results:
        results.append(result)
        other_progress((len(results) - 1) / len(other_tasks))
    return results


def map_draws(
    function: Callable[[Task], Result], draw: Callable[[], Task], count: int, progress: Progress
) -> list[Result]:
    """Apply `function` to `count` short tasks from `draw`, in batches.

    Tasks are drawn sequentially in this process, so results do not depend on the core count.
    """
    tasks = (draw() for _ in range(count))
    batches = iter(lambda: list(islice(tasks, _BATCH_SIZE)), [])
    results: list[Result] = []
    for batch_results in _start_tasks(partial(_map_batch, function), batches):
        results += batch_results
        progress(len(results) / count)
    return results


def _map_batch(function: Callable[[Task], Result], batch: list[Task]) -> list[Result]:
    return list(map(function, batch))


def _start_tasks(function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    parallel = Parallel(n_jobs=-1, return_as="generator")
    results: Iterator[Result] = parallel(map(delayed(function), tasks))
    return results
