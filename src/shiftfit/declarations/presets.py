"""What is known of some times before they are seen. docs/priors.md says how the numbers were chosen."""

from dataclasses import dataclass
from typing import Any

from shiftfit.families import Family


@dataclass(frozen=True)
class Preset:
    name: str | None
    no_threshold: float  # the prior probability of a shift of 0
    strays: str  # the word for values that do not belong; empty if there can be none
    nonpositive: str  # what to do with a time of zero or less: "keep", "leave out" or "refuse"

    @property
    def counts_units(self) -> bool:
        """Whether a row may stand for several. Among trials, a "frequency" or a "number" is the stimulus's."""
        return self is not RESPONSE_TIMES

    def priors(self, family: Family) -> dict[str, str]:
        chosen = family.DEFAULT_PRIORS | family.PRESET_PRIORS.get(self.name or "", {})
        shift = f"Threshold(origin, first, sd, none={self.no_threshold:g})"
        return {name: chosen.get(name, shift) for name in family.LABELS}


DEFAULT = Preset(None, 0.3, "strays, such as fast guesses", "keep")
RESPONSE_TIMES = Preset("response_times", 0.0, "guesses or lapses", "leave out")
LIFETIMES = Preset("lifetimes", 0.95, "", "refuse")


def get(name: str | None) -> Preset:
    for preset in (DEFAULT, RESPONSE_TIMES, LIFETIMES):
        if preset.name == name:
            return preset
    raise ValueError(f'preset must be None, "response_times" or "lifetimes", not {name!r}.')


def of_model(model: Any) -> Preset:
    """That which `hierarchical` or `regression` was given. A tag stays with its variable in every copy of the model."""
    return (
        getattr(model["cell_index"].tag, "preset", DEFAULT) if "cell_index" in model.named_vars else DEFAULT
    )
