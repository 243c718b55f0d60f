"""Running batches of groups on threads or on a user's executor."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np

from shiftfit.results.writer import Fitted

_MOST_IN_FLIGHT = 256  # batches on an executor: enough for a cluster, and no second copy of the table
_WORTH_SHARING = 6  # a job that is this many times smaller than a batch stays on one core


def cut(
    groups: np.ndarray, sizes: np.ndarray, overhead: int, values_a_batch: int, cores: int = 1
) -> list[np.ndarray]:
    """Batches of neighbouring groups, with about as much work in each, and as many for each core."""
    costs = np.cumsum(sizes[groups] + overhead)
    count = min(-(-int(costs[-1]) // values_a_batch), len(groups)) if len(groups) else 0
    count += -count % cores if count and costs[-1] > values_a_batch / _WORTH_SHARING else 0
    ends = np.searchsorted(costs, costs[-1:] * np.arange(1, count) / count, "right") if count else []
    return [batch for batch in np.split(groups, ends) if len(batch)]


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
