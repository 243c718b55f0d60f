"""Running batches of groups on threads or on a user's executor, with progress."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np

from shiftfit.results.writer import Fitted

_PATIENCE = 2.0  # seconds before a bar appears
_MOST_IN_FLIGHT = 256  # batches on an executor: enough for a cluster, and no second copy of the table
_OVERHEAD = 32  # what a group costs beside its values, in values


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def by_size(groups: np.ndarray, sizes: np.ndarray, values_a_batch: int) -> list[np.ndarray]:
    """Batches of groups of one size, so that nothing is padded. The largest groups come first."""
    groups = groups[np.argsort(-sizes[groups], kind="stable")]
    batches = []
    for equal in np.split(groups, np.flatnonzero(np.diff(sizes[groups])) + 1) if len(groups) else ():
        count = max(1, values_a_batch // (sizes[equal[0]] + _OVERHEAD))
        batches += np.split(equal, range(count, len(equal), count))
    return batches


def run(job: Any, batches: Iterable[Any], executor: Any, cores: int) -> Iterator[tuple[np.ndarray, Fitted]]:
    """Call `job(groups, columns)` for each batch, and yield results as they come."""
    if executor is None and cores <= 1:
        yield from ((groups, job(groups, columns)) for groups, columns in batches)
        return
    executor = executor.get_executor() if hasattr(executor, "get_executor") else executor  # a Dask client
    pool = executor or ThreadPoolExecutor(cores)
    call: tuple[Any, ...] = (job,) if executor is None else (_run_pickled, cloudpickle.dumps(job))
    window = 2 * cores if executor is None else _MOST_IN_FLIGHT
    waiting: dict[Future[Fitted], np.ndarray] = {}
    batches = iter(batches)
    try:
        while True:
            for groups, columns in islice(batches, window - len(waiting)):
                waiting[pool.submit(*call, groups, columns)] = groups
            if not waiting:
                return
            # The timeout lets Ctrl-C through on Windows.
            for future in wait(waiting, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield waiting.pop(future), future.result()
    finally:
        for future in waiting:
            future.cancel()
        if executor is None:
            pool.shutdown(wait=False)


def _run_pickled(job: bytes, groups: np.ndarray, columns: Any) -> Fitted:
    return _unpickled(job)(groups, columns)


@lru_cache(maxsize=8)
def _unpickled(job: bytes) -> Callable[..., Fitted]:
    return cloudpickle.loads(job)


@contextmanager
def progress(total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """A function to call with each amount done. A bar appears only if the work turns out to be long."""
    began, done, bar = time.monotonic(), 0, None
    with ExitStack() as stack:

        def advance(amount: int) -> None:
            nonlocal done, bar
            done += amount
            if show and bar is None and done < total and time.monotonic() - began > _PATIENCE:
                from rich.console import Console
                from rich.progress import MofNCompleteColumn, Progress

                columns = (*Progress.get_default_columns(), MofNCompleteColumn())
                bar = stack.enter_context(Progress(*columns, console=Console(stderr=True)))
                bar.add_task("Fitting groups", total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
