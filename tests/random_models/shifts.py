"""The forms of a shift. One formula serves NumPy's arrays and PyTensor's variables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Known(NamedTuple):
    """What a shift may depend on besides its free variables."""

    x: np.ndarray  # a covariate from -1 to 1
    group: np.ndarray  # 0 or 1, to index with
    condition: np.ndarray  # the same, to multiply by
    constant: float


@dataclass(frozen=True)
class Shift:
    """The shift rises with its anchors. `room(variables, known, limit)` is where they bring it to `limit`."""

    roles: dict  # of each free number; see `forms.ROLES`
    value: Callable
    room: Callable | None = None
    anchors: tuple = ()  # one, or one for each group
    shared: bool = True  # whether all values have the same shift
    weight: float = 1.0


SHIFTS = {
    "bare": Shift({"alpha": "shift"}, lambda v, k: v["alpha"], lambda v, k, y: y, ("alpha",), weight=7.5),
    "fixed": Shift({}, lambda v, k: k.constant),
    "base + constant": Shift(
        {"base": "shift"}, lambda v, k: v["base"] + k.constant, lambda v, k, y: y - k.constant, ("base",)
    ),
    "exp(log_alpha)": Shift(
        {"log_alpha": "log shift"},
        lambda v, k: np.exp(v["log_alpha"]),
        lambda v, k, y: np.log(y),
        ("log_alpha",),
    ),
    "a0 + a1 * x": Shift(
        {"a0": "shift", "a1": "slope"},
        lambda v, k: v["a0"] + v["a1"] * k.x,
        lambda v, k, y: y - v["a1"] * k.x,
        ("a0",),
        shared=False,
    ),
    "b[0] + b[1] * x": Shift(
        {"b[0]": "shift", "b[1]": "slope"},
        lambda v, k: v["b"][0] + v["b"][1] * k.x,
        lambda v, k, y: y - v["b"][1] * k.x,
        ("b[0]",),
        shared=False,
    ),
    "base + delay * condition": Shift(
        {"base": "positive shift", "delay": "delay"},
        lambda v, k: v["base"] + v["delay"] * k.condition,
        lambda v, k, y: y - v["delay"] * k.condition,
        ("base",),
        shared=False,
    ),
    "base * factor": Shift(
        {"base": "shift", "factor": "factor"},
        lambda v, k: v["base"] * v["factor"],
        lambda v, k, y: y / v["factor"],
        ("base",),
    ),
    "centre + constant * z": Shift(
        {"centre": "shift", "z": "z"},
        lambda v, k: v["centre"] + k.constant * v["z"],
        lambda v, k, y: y - k.constant * v["z"],
        ("centre",),
    ),
    "centre + sd * z": Shift(
        {"centre": "shift", "sd": "delay", "z": "z"},
        lambda v, k: v["centre"] + v["sd"] * v["z"],
        lambda v, k, y: y - v["sd"] * v["z"],
        ("centre",),
    ),
    "alpha[group]": Shift(
        {"alpha[0]": "shift", "alpha[1]": "shift"},
        lambda v, k: v["alpha"][k.group],
        lambda v, k, y: y,
        ("alpha[0]", "alpha[1]"),
        shared=False,
        weight=1.5,
    ),
}


def by_variable(names, numbers):
    """Gather elements such as b[0] and b[1] into their vector."""
    variables = {}
    for name, number in zip(names, numbers, strict=True):
        variable, bracket, _ = name.partition("[")
        variables[variable] = np.array([*variables.get(variable, []), number]) if bracket else number
    return variables
