"""A seeded random model with simulated data: `case(form, variant)`."""

from dataclasses import dataclass, replace

import numpy as np
from random_models import forms, priors, samples
from random_models.families import FAMILIES
from random_models.shifts import SHIFTS, Known, by_variable

# Roles whose priors start no lower than this, where their kind lets them choose.
_FLOORS = dict.fromkeys(["shape", "positive", "shift", "positive shift", "delay", "factor"], 0.0) | {
    "shape from 1": 1.0
}
_SHARE_IN_CONFLICT = 0.15


@dataclass(frozen=True)
class Case:
    """Times are counted from `origin`, which is added to them only for shiftfit."""

    form: forms.Form
    variant: int
    awkwardness: str
    unit: float
    origin: float
    sample: samples.Sample
    known: Known
    priors: dict
    truth: dict
    sizes: dict  # a natural size for a change in each free number

    @property
    def names(self):
        return list(self.form.roles)

    @property
    def origins(self):
        return np.array([self.origin if name == "alpha" else 0.0 for name in self.names])

    def __str__(self):
        form, unit = self.form, "ms" if self.unit == 1 else "s"
        kinds = ", ".join(f"{name} ~ {kind}" for name, kind in form.kinds.items())
        origin = f" from {self.origin:g}" if self.origin else ""
        sample = f"{self.awkwardness}, n = {len(self.sample.values)}, {unit}{origin}"
        parts = form.family, form.shift, form.observation, form.route, kinds, sample
        return f"{form.number},{self.variant} [{'; '.join(parts)}]"


def case(form_number, variant):
    form, rng = forms.form(form_number), np.random.default_rng([forms.SEED, form_number, variant, 1])
    awkwardness = forms.pick(samples.AWKWARDNESS, rng)
    unit, origin = 0.001 if rng.random() < 0.2 else 1.0, 0.0
    if form.shift == "bare" and form.kinds["alpha"] in priors.WITH_LOCATION and rng.random() < 0.2:
        unit, origin = 1.0, rng.choice([1e6, 1.7e12])
    for _ in range(1000):
        if drawn := _attempt(form, variant, awkwardness, unit, origin, rng):
            return drawn
    raise RuntimeError(f"No sample and priors suit the case {form_number},{variant}.")


def _attempt(form, variant, awkwardness, unit, origin, rng):
    family, shift = FAMILIES[form.family], SHIFTS[form.shift]
    scale, count = unit * rng.uniform(60, 160), samples.size(awkwardness, form.observation, rng)
    parameters = family.truth(scale, awkwardness == "J-shaped", rng)
    truth = dict(zip(family.parameters, parameters, strict=True))
    truth |= {name: _true_value(role, unit, rng) for name, role in shift.roles.items()}
    sizes = {name: _size(role, truth[name], scale) for name, role in form.roles.items()}
    group = rng.permutation(count) % 2
    constant = _true_value("shift" if form.shift == "fixed" else "delay", unit, rng)
    known = Known(rng.uniform(-1, 1, count), group, group.astype(float), constant)

    shifts = shift.value(by_variable(truth, truth.values()), known) + np.zeros(count)
    law = family.in_scipy(*parameters)

    def draw():
        return (samples.times(shifts, law, awkwardness, scale, rng) + origin) - origin

    if form.observation in ("trimmed", "pm.Truncated"):
        sample = samples.trim(draw, shifts, law, rng)
    else:
        sample = samples.observe(draw(), form.observation, unit, rng)
    if sample is None or sample.begin.min() <= 0:
        return None
    sample = _as_stored(sample, origin)
    if form.shift == "fixed" and family.bounded and not sample.contaminated:
        known = known._replace(constant=min(constant, sample.end.min() - scale * rng.uniform(0.001, 0.1)))
    chosen = _priors(form, truth, sizes, sample, known, rng)
    return chosen and Case(form, variant, awkwardness, unit, origin, sample, known, chosen, truth, sizes)


def _as_stored(sample, origin):
    """Far from 0, times lose digits. The reference must see the times that shiftfit sees."""
    fields = {name: (getattr(sample, name) + origin) - origin for name in ("values", "begin", "end")}
    return replace(
        sample, **fields, window=sample.window and tuple((np.array(sample.window) + origin) - origin)
    )


def _true_value(role, unit, rng):
    time = unit * (rng.uniform(15, 60) if role in ("slope", "delay") else rng.uniform(250, 380))
    return {"log shift": np.log(time), "factor": rng.uniform(0.8, 1.25), "z": rng.normal()}.get(role, time)


def _size(role, truth, scale):
    sizes = {
        "shift": scale,
        "positive shift": scale,
        "log shift": 0.3,
        "log scale": 1.0,
        "factor": 0.3,
        "z": 1.0,
    }
    return sizes.get(role, truth)


def _centre_and_width(role, truth, size, rng):
    """Mostly roughly right, and sometimes narrow and 2 to 4 widths off."""
    if rng.random() < _SHARE_IN_CONFLICT:
        width = size * rng.uniform(0.06, 0.15)
        centre = truth + width * rng.uniform(2, 4) * rng.choice([-1, 1])
    else:
        width = size * rng.uniform(0.3, 1)
        centre = truth + width * rng.uniform(-0.6, 0.6)
    return (max(centre, rng.uniform(1.1, 1.6)) if role == "shape from 1" else centre), width


def _priors(form, truth, sizes, sample, known, rng):
    """A prior for each free number, or None if they leave no room below the data or look like another unit."""
    family, shift = FAMILIES[form.family], SHIFTS[form.shift]
    places = {
        name: (0.0, 1.0) if role == "z" else _centre_and_width(role, truth[name], sizes[name], rng)
        for name, role in form.roles.items()
    }
    spread = np.median(sample.values) - sample.values.min()
    if any(5 * sum(places[name]) < spread for name in family.in_data_units):
        return None

    room = np.inf
    if shift.anchors and family.bounded:
        room = shift.room(
            by_variable(places, [centre for centre, _ in places.values()]), known, sample.end
        ).min()
        centre, width = places[shift.anchors[0]]
        places[shift.anchors[0]] = min(centre, room + width * rng.uniform(0.5, 3)), width
    if any(places[name][0] <= 0 for name, role in form.roles.items() if role in _FLOORS):
        return None
    chosen = {
        name: priors.Prior(
            kind, priors.KINDS[kind].numbers(*places[name], _FLOORS.get(form.roles[name]), rng)
        )
        for name, kind in form.kinds.items()
    }
    chosen |= {name: chosen[shift.anchors[0]] for name in shift.anchors}  # groups share their prior
    return (
        chosen if all(chosen[name].support[0] < room - 0.05 * sizes[name] for name in shift.anchors) else None
    )
