"""Other formulas for the few priors whose density, as PyMC writes it, does not suit a kernel."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.scalar import Exp, Log, Mul, TrueDiv
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import Elemwise

from shiftfit import graphs
from shiftfit._compat.pymc_ops import I0e, PolyaGammaLog, SplineWrapper

_STEP = 1e-5  # as a share of the argument: about the cube root of the precision, the best for a central difference


def rewritten(log_density: Tensor) -> Tensor:
    return graphs.rebuild([log_density], {}, _rewrite)[0]


def _rewrite(node: Any, inputs: list[Tensor]) -> Tensor | None:
    if isinstance(node.op, SplineWrapper):
        knots, heights = node.op.spline.get_knots(), node.op.spline.get_coeffs()
        is_interpolated = len(knots) == len(heights) and node.op.spline.ext == 1  # straight, and 0 outside
        return _broken_line(knots, heights, *inputs) if is_interpolated else None
    if isinstance(node.op, PolyaGammaLog):
        return _with_differences(node.op, inputs)
    if _is(node.outputs[0], Log) and any(_is(factor, I0e) for factor, _ in _factors(inputs[0])):
        # Rice's density underflows 39 sds from its centre, where a search may well start.
        logs = ((f.owner.inputs[0] if _is(f, Exp) else pt.log(f)) * n for f, n in _factors(inputs[0]))
        return pt.add(*logs)
    return None


def _broken_line(knots: np.ndarray, heights: np.ndarray, at: Tensor) -> Tensor:
    """That of `pm.Interpolated`, for which Numba would call back into SciPy."""
    slopes = np.diff(heights) / np.diff(knots)
    fixed = disconnected_grad(at)
    piece = (
        pt.searchsorted(pt.as_tensor(knots[:-1]), fixed.ravel(), side="right").reshape(at.shape, ndim=at.ndim)
        - 1
    )
    start, height, slope = (pt.as_tensor(each)[pt.maximum(piece, 0)] for each in (knots, heights, slopes))
    line = pt.switch((at >= knots[0]) & (at <= knots[-1]), pt.maximum(height + slope * (at - start), 0), 0)
    return pt.specify_shape(line, at.type.shape) if at.ndim else line


def _with_differences(op: Any, inputs: list[Tensor]) -> Tensor:
    """The same value, with the gradient of a central difference in each argument."""
    fixed = [disconnected_grad(each.astype("float64")) for each in inputs]
    total = op(*fixed)
    for i, (moving, at) in enumerate(zip(inputs, fixed, strict=True)):
        step = _STEP * pt.switch(pt.eq(at, 0), 1, pt.abs(at))
        above, below = (op(*fixed[:i], at + by, *fixed[i + 1 :]) for by in (step, -step))
        total += (moving - at) * pt.switch(pt.isinf(total), 0, (above - below) / (2 * step))
    return total


def _is(tensor: Tensor, kind: Any) -> bool:
    return graphs.is_made_by(tensor, Elemwise) and isinstance(tensor.owner.op.scalar_op, kind)


def _factors(tensor: Tensor, power: int = 1) -> list[tuple[Tensor, int]]:
    """Those of a product or a quotient, each with its power."""
    if not _is(tensor, Mul | TrueDiv):
        return [(tensor, power)]
    powers = [power, -power] if _is(tensor, TrueDiv) else [power] * len(tensor.owner.inputs)
    return [each for part in zip(tensor.owner.inputs, powers, strict=True) for each in _factors(*part)]
