"""What a check found, as a label and as sentences with its size and the remedy."""

from collections.abc import Mapping

import numpy as np

from shiftfit.checking.distance import Distances
from shiftfit.data.groups import Groups
from shiftfit.declarations.presets import Preset
from shiftfit.families import Family, shift_name

# The likelier cause comes first.
LABELS = EARLY_VALUES, PRIOR_CONFLICT, MISFIT = "early_values", "prior_conflict", "misfit"
_MOST_NAMED = 3  # values, in one sentence


class Findings:
    def __init__(self, groups: int) -> None:
        self.early_values = np.zeros(groups, np.int64)
        self._sentences: dict[int, list[tuple[int, str]]] = {}

    def add(self, group: int, label: str, sentence: str) -> None:
        self._sentences.setdefault(int(group), []).append((LABELS.index(label), sentence))

    def write(self, diagnostics: dict[str, np.ndarray]) -> str:
        """Each group's `check` and `finding`, which also leads its `reason`. Returns a warning, if one is due."""
        diagnostics["check"] = np.where(diagnostics["status"] == "invalid", "", "ok").astype(object)
        diagnostics["finding"] = np.full(len(self.early_values), "", object)
        diagnostics["early_values"], texts = self.early_values, []
        for group, found in sorted(self._sentences.items()):
            found = sorted(found, key=lambda each: each[0])
            texts.append(" ".join(sentence for _, sentence in found))
            diagnostics["check"][group], diagnostics["finding"][group] = LABELS[found[0][0]], texts[-1]
            diagnostics["reason"][group] = f"{texts[-1]} {diagnostics['reason'][group]}".strip()
        count = len(self.early_values)
        where = f"A check failed in {len(texts):,} of {count:,} groups; summary lists them. The first: "
        return where * (count > 1) + texts[0] if texts else ""


def of_misfit(
    family: Family, distances: Distances, group: int, at_edge: bool, preset: Preset, in_cells: bool = False
) -> str:
    expected, observed = (
        100 * each[int(at_edge), group] for each in (distances.expected, distances.observed)
    )
    side = "earliest" if expected <= 50 else "latest"
    expected, observed = (each if side == "earliest" else 100 - each for each in (expected, observed))
    what = f"The {family.IN_WORDS} does not fit{' at the leading edge' * at_edge}"
    shares = f"its {side} {_about(expected, 2)}% holds {_about(max(observed, 0), 2)}% of the values"
    size = f"{shares} (A² = {_about(distances.overall[group])})"
    remedy = "Compare other families" + (", or let more differ between cells" if in_cells else "")
    return f"{what}: {size}. {remedy}{'' if preset.strays else ', or fit each failure mode apart'}."


def of_late_values(groups: Groups, positions: np.ndarray, preset: Preset) -> str:
    found = f"Far beyond the rest {'lies' if len(positions) == 1 else 'lie'} {_named(groups, positions, -1)}."
    return f"{found} {_remedy(preset)}" if preset.strays else found


def of_early_values(
    family: Family, groups: Groups, positions: np.ndarray, shifts: np.ndarray, preset: Preset
) -> str:
    count, noun = int(groups.counts[positions].sum()), "value" if preset.strays else "failure"
    one = count == 1
    what = f"an isolated early {noun}" if one else f"{count:,} isolated early {noun}s"
    subject = "The shift" if family.BOUNDED else f"The location {shift_name(family)}"
    size = (
        f"Without {'it' if one else 'them'} that would be about {_about(shifts[1])}, not {_about(shifts[0])}."
    )
    return f"{subject} hangs on {what}: {_named(groups, positions, 1)}. {size} {_remedy(preset)}"


def of_conflict(gain: float, wide: Mapping[str, float], has_fixed: bool) -> str:
    what = "The priors or fixed values fight" if has_fixed else "The priors fight"
    values = ", ".join(f"{name} = {_about(value)}" for name, value in wide.items())
    size = f"with wide priors the log likelihood is {_about(gain)} higher, at {values}"
    return f"{what} the data: {size}. Widen them, unless you are sure of them."


def of_prior_tail(name: str, score: float) -> str:
    size = f"they lie {abs(score):.2g} sds {'above' if score > 0 else 'below'} what it expects"
    return f'The prior on "{name}" fights the data: {size}. Widen it, unless you are sure of it.'


def _about(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):g}"  # 1230, not 1.23e+03


def _remedy(preset: Preset) -> str:
    if not preset.strays:
        return "Early failures are real, and all were fitted: look for a separate cause, such as a defect."
    or_preset = "" if preset.name else ' or the preset "response_times"'
    return f'To allow for {preset.strays}, use the option "contaminants"{or_preset}.'


def _named(groups: Groups, positions: np.ndarray, way: int) -> str:
    """The farthest out first, with their rows."""
    shown = positions[np.argsort(way * groups.limits[positions], kind="stable")[:_MOST_NAMED]]
    rows = groups.rows[shown] if groups.row_labels is None else groups.row_labels[groups.rows[shown]]
    *others, last = [
        *map("{:g} (row {})".format, groups.limits[shown], rows),
        *["more"] * (len(positions) > len(shown)),
    ]
    return f"{', '.join(others)} and {last}" if others else last
