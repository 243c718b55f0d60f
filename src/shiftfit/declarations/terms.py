"""A formula of effects as design matrices in which every level is a deviation from the average."""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_VARYING = re.compile(r"\+?\s*\(((?:[^()|]|\((?:[^()]|\([^()]*\))*\))*)\|([^()|]*)\)")
_MOST_COLUMNS = 500  # more levels than any design has
_NO_DIRECTION = 1e-8  # a singular value of this much a row is rounding error
_ARITHMETIC = (
    ast.Expression,
    ast.Name,
    ast.Constant,
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.List,
    ast.Tuple,
)
_ARITHMETIC += ast.Call, ast.keyword, ast.Attribute, ast.operator, ast.unaryop, ast.cmpop, ast.Load  # type: ignore[assignment]


@dataclass(frozen=True)
class Term:
    """Effects are `coefficients @ basis.T`, for coefficients that are free and of comparable size."""

    name: str
    columns: list[int]  # of the formula's full matrix
    labels: list[str]
    centre: np.ndarray
    basis: np.ndarray
    varies: bool  # by participant

    def design(self, full: np.ndarray) -> np.ndarray:
        # Unlike a matrix product, this gives equal rows exactly equal results, as cells need.
        return np.einsum("ij,jk->ik", full[:, self.columns] - self.centre, self.basis)


@dataclass(frozen=True)
class Formula:
    text: str  # with the terms that vary among the others
    spec: Any
    terms: list[Term]

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """The full matrix for any trials."""
        for factor, (kind, state) in self.spec.encoder_state.items():
            if kind.value == "categorical":
                for name in set(re.findall(r"\w+", factor)) & set(frame) | {factor} & set(frame):
                    if unseen := set(frame[name]) - set(state["categories"]):
                        raise ValueError(f'"{name}" has the level {unseen.pop()!r}, which the fit lacks.')
        with np.errstate(all="ignore"):
            full = np.asarray(self.spec.get_model_matrix(_widened(frame)), float)
        if not np.isfinite(full).all():
            raise ValueError(f'The formula "{self.text.removeprefix("1 + ")}" is not finite at these values.')
        return full

    def described(self) -> dict[str, Any]:
        """The effects multiply these columns of the full matrix, less their centres."""
        columns = [self.spec.column_names[i] for term in self.terms for i in term.columns]
        centre = np.concatenate([term.centre for term in self.terms])
        return {"formula": self.text, "columns": columns, "centre": centre.tolist()}


def replay(formula: str, fitted: pd.DataFrame, wanted: pd.DataFrame) -> pd.DataFrame:
    """The full matrix for new rows. The formula comes from a result, which must not be able to run code."""
    for factor in (factor for term in _parse(formula) for factor in term.factors):
        if factor.eval_method.value == "python" and not _is_arithmetic(factor.expr):
            raise ValueError(f'"{factor.expr}" is not run from a result. Make it a column, and fit again.')
    rebuilt = build(formula, None, fitted)
    return pd.DataFrame(rebuilt.matrix(wanted), columns=rebuilt.spec.column_names)


def _is_arithmetic(expression: str) -> bool:
    """On columns and numbers, with Formulaic's own transforms and NumPy's elementwise functions."""
    from formulaic.transforms import TRANSFORMS

    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", "column", expression).strip(), mode="eval")))
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    dotted = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    of_numpy = {name for name in dotted if isinstance(getattr(np, name.removeprefix("np."), None), np.ufunc)}
    is_plain = all(isinstance(node, _ARITHMETIC) for node in nodes)
    return is_plain and dotted == of_numpy and called <= {*TRANSFORMS, *of_numpy}


def columns_of(formula: str, participant: str | None) -> list[str]:
    text, _ = _split(formula, participant)
    parsed = _parse(text)
    names = {str(variable) for variable in parsed.required_variables}
    # Formulaic does not look inside transforms that keep state, such as center(length).
    for factor in (factor for term in parsed for factor in term.factors):
        names.update(re.findall(r"^\w+\(\s*([^\W\d]\w*)\s*[,)]", factor.expr))
    return sorted(names)


def build(
    formula: str, participant: str | None, frame: pd.DataFrame, counts: np.ndarray | None = None
) -> Formula:
    """`(terms | participant)` in the formula lets those terms vary by participant."""
    text, varying = _split(formula, participant)
    try:
        options = {"ensure_full_rank": False, "na_action": "raise", "context": {}, "output": "sparse"}
        found = _parse(text).get_model_matrix(_widened(frame), **options)
    except Exception as error:
        raise ValueError(f'The formula "{formula}" cannot be applied: {str(error).splitlines()[0]}') from None
    if found.shape[1] > _MOST_COLUMNS:
        size = f"{found.shape[1]:,} levels, and the limit is {_MOST_COLUMNS}"
        raise ValueError(f'"{formula}" has {size}. Is a number being read as a category?')
    spec, full = found.model_spec.update(output="numpy"), found.toarray().astype(float)
    if not np.isfinite(full).all():
        raise ValueError(f'The formula "{formula}" is not finite for every trial.')
    distinct, varied = np.unique(full, axis=0), {str(term) for term in _parse(varying or "1")}
    earlier, terms = np.ones((len(distinct), 1)), []
    for term, indices in spec.term_indices.items():
        if str(term) == "1":
            continue
        columns = [i for i in indices if full[:, i].any()]  # a level without data has no effect to estimate
        kinds = [spec.encoder_state.get(factor.expr, [None])[0] for factor in term.factors]
        continuous = any(kind is None or kind.value != "categorical" for kind in kinds)
        centre = np.average(full[:, columns], 0, counts) * continuous
        unit = np.sqrt(np.average((full[:, columns] - centre) ** 2, 0, counts).sum()) if continuous else 1.0
        own = (distinct[:, columns] - centre) / (unit or 1.0)
        # What earlier terms already explain is left to them. For a factor, that makes its levels sum to zero.
        unexplained = own - earlier @ np.linalg.lstsq(earlier, own)[0]
        _, sizes, directions = np.linalg.svd(unexplained, full_matrices=False)
        basis = directions[sizes > _NO_DIRECTION * np.sqrt(len(own))].T
        if basis.shape[1] == 0:
            raise ValueError(
                f'"{term}" has no effect to estimate: it has one level, or repeats earlier terms.'
            )
        earlier = np.hstack([earlier, own @ basis])
        labels = [_label(spec.column_names[i]) for i in columns]
        terms.append(Term(str(term), columns, labels, centre, basis / unit, str(term) in varied))
    if not terms:
        raise ValueError(f'The formula "{formula}" has no effects.')
    return Formula(text, spec, terms)


def _widened(frame: pd.DataFrame) -> pd.DataFrame:
    """In 8 or 16 bits, the square of a temperature would overflow."""
    widest = {"i": "int64", "u": "int64", "f": "float64"}
    return frame.astype(
        {name: widest[dtype.kind] for name, dtype in frame.dtypes.items() if dtype.kind in widest}
    )


def _label(column: str) -> str:
    """`C(load)[T.2]` as `load 2`."""
    bare = re.sub(r"C\(([^(),]*)(?:,(?:[^()]|\([^()]*\))*)?\)", r"\1", column)
    return re.sub(r"\[(?:T\.)?(.*?)\](?=:|$)", r" \1", bare)


def _split(formula: str, participant: str | None) -> tuple[str, str]:
    """All of the formula's terms, and those that vary."""
    if not isinstance(formula, str) or "~" in formula or "__" in formula:
        raise ValueError(f'An effect is a formula\'s right-hand side, like "C(load) + age", not {formula!r}.')
    varying = []
    for terms, group in _VARYING.findall(formula):
        if participant is None:
            raise ValueError(f'Effects that vary by "{group.strip()}" need hierarchical, or --participant.')
        if group.strip(" `") != participant:
            raise ValueError(f'Effects can vary by "{participant}" only, not by "{group.strip()}".')
        varying.append(terms)
    fixed = _VARYING.sub("", formula).strip(" +")
    return " + ".join(filter(None, ["1", fixed, *varying])), " + ".join(varying)


def _parse(text: str) -> Any:
    import formulaic

    try:
        return formulaic.Formula(text)
    except Exception as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f'The formula "{text.removeprefix("1 + ")}" cannot be read: {cause}') from None
