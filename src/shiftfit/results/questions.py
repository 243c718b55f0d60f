"""What can be asked of a fitted life, by the name of its row in `quantities`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shiftfit.data.numbers import as_numbers
from shiftfit.messages import check_probability
from shiftfit.results.lives import Life

Survivors = Callable[[], tuple[np.ndarray, np.ndarray]]  # their ages and their numbers, along a first axis


class Question(NamedTuple):
    answer: Callable[[Life, Any], np.ndarray]  # of `Survivors` too, if it counts failures
    longest: float = np.inf  # the answer for a life without end
    # If so `answer` is the cumulative hazard, which does not flatten out at 0 and 1.
    is_survival: bool = False
    counts_failures: bool = False

    def shown(self, answers: np.ndarray) -> np.ndarray:
        return np.exp(-answers) if self.is_survival else answers


def asked(
    quantiles: Any, survival: Any, hazard: Any, remaining_at: Any, failures_within: Any
) -> dict[str, Question]:
    questions = {"mean": Question(lambda life, _: life.mean()), "sd": Question(lambda life, _: life.sd())}
    for share in _numbers(quantiles, "quantiles"):
        check_probability("A quantile", share)
        questions[f"quantile({share:g})"] = quantile_at(share)
    for at in _numbers(survival, "survival"):
        questions[f"survival({at:g})"] = Question(
            partial(_call, Life.cumulative_hazard, np.array(at)), 1.0, is_survival=True
        )
    for at in _numbers(hazard, "hazard"):
        questions[f"hazard({at:g})"] = Question(partial(_call, Life.hazard, np.array(at)), 0.0)
    for age in _numbers(remaining_at, "remaining_at"):
        questions[f"mean_remaining({age:g})"] = Question(partial(_call, Life.mean_remaining, age))
        questions[f"median_remaining({age:g})"] = Question(partial(_median_remaining, age))
    for period in _numbers(failures_within, "failures_within"):
        if not period > 0:
            raise ValueError(f"failures_within is a period above 0, not {period:g}.")
        questions[f"failures({period:g})"] = Question(partial(_failures, period), 0.0, counts_failures=True)
    return questions


def quantile_at(share: float) -> Question:
    return Question(partial(_call, Life.quantile, np.array(share)))


def _numbers(given: Any, name: str) -> list[float]:
    return as_numbers(given, name).ravel().tolist() if np.size(given) else []


def _call(method: Callable[..., np.ndarray], argument: Any, life: Life, _: Survivors) -> np.ndarray:
    return method(life, argument)


def _median_remaining(age: float, life: Life, _: Survivors) -> np.ndarray:
    return life.remaining(age, np.array(0.5))


def _failures(period: float, life: Life, survivors: Survivors) -> np.ndarray:
    return life.failures(period, *survivors())
