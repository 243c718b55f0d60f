"""Small questions about PyTensor graphs and PyMC priors."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant, ancestors, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from shiftfit.distributions.numeric import NumpyFunction

_SELECTIONS = (DimShuffle, ViewOp, SpecifyShape, Subtensor, AdvancedSubtensor)


def evaluate(*outputs: Any) -> list[np.ndarray]:
    return NumpyFunction([], [pt.as_tensor(output) for output in outputs])()


def is_random(*tensors: Tensor) -> bool:
    return any(v.owner is not None and isinstance(v.owner.op, RNGConsumerOp) for v in ancestors(tensors))


def selected_from(tensor: Tensor) -> Tensor:
    """The variable whose elements `tensor` only picks or repeats: `alpha` for `alpha[participant]`."""
    while tensor.owner is not None and isinstance(tensor.owner.op, _SELECTIONS):
        tensor = tensor.owner.inputs[0]
    return tensor


def select_like(tensor: Tensor, source: Tensor, other: Tensor) -> Tensor:
    """Pick from `other` as `tensor` picks from `source`."""
    if tensor is source:
        return other
    picked, *indices = tensor.owner.inputs
    return tensor.owner.op(select_like(picked, source, other), *indices)


def default_transform(prior: Tensor) -> Any:
    return _default_transform(prior.owner.op, prior)


def limits(prior: Tensor, transform: Any) -> tuple[Tensor, Tensor] | None:
    """The ends of a prior's support, or None where its transform is not a plain interval."""
    if transform is None:
        ends = (-np.inf, np.inf)
    elif isinstance(transform, IntervalTransform):
        ends = transform.get_a_and_b(prior.owner.inputs)[:2]
    elif isinstance(transform, LogTransform):
        ends = (0.0, np.inf)
    elif isinstance(transform, LogOddsTransform):
        ends = (0.0, 1.0)
    else:
        return None
    return pt.as_tensor(ends[0]).astype("float64"), pt.as_tensor(ends[1]).astype("float64")


def is_flat(prior: Tensor) -> bool:
    return isinstance(prior.owner.op, FlatRV | HalfFlatRV)


def prior_cdf(prior: Tensor, values: np.ndarray) -> np.ndarray | None:
    """A scalar prior's CDF, or None where it has none or depends on other priors."""
    if prior.ndim > 0 or is_flat(prior) or is_random(*prior.owner.inputs):
        return None
    try:
        return np.exp(evaluate(pm.logcdf(prior, values))[0])
    except NotImplementedError:
        return None


def batched_function(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], batch_ndim: int = 1
) -> Callable[..., list[np.ndarray]]:
    """Like `NumpyFunction`, for inputs with leading axes. Outputs that use no input gain no axes."""
    # As roots, inputs that descend from one another are not computed again.
    roots = [each.type() for each in inputs]
    inputs, outputs = roots, rebuild(outputs, dict(zip(inputs, roots, strict=True)))
    batched = [pt.tensor(dtype=each.dtype, shape=(None,) * batch_ndim + each.type.shape) for each in inputs]
    replacements = dict(zip(inputs, batched, strict=True))
    if not inputs:
        return NumpyFunction([], outputs)
    return NumpyFunction(batched, _folded(vectorize_graph(_folded(outputs, inputs), replacements), batched))


def _folded(outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """With all that does not depend on the inputs worked out now, rather than once a batch."""
    moving = set(inputs)
    for node in toposort(outputs):
        if moving.intersection(node.inputs):
            moving.update(node.outputs)
    used = [*outputs, *(each for v in moving if v.owner is not None for each in v.owner.inputs)]
    fixed = [
        v for v in dict.fromkeys(used) if v not in moving and v.owner is not None and isinstance(v, Tensor)
    ]
    return rebuild(outputs, {v: pt.constant(value) for v, value in zip(fixed, evaluate(*fixed), strict=True)})


def rebuild(outputs: Sequence[Tensor], replaced: dict[Any, Any], rewrite: Any = None) -> list[Tensor]:
    """A copy of a graph with variables replaced, even by ones of another static shape.

    `rewrite(node, new_inputs)` may return a variable to stand for a node's output.
    """
    replaced = dict(replaced)
    for node in toposort(outputs, blockers=list(replaced)):
        inputs = [replaced.get(each, each) for each in node.inputs]
        if rewrite is not None and (substitute := rewrite(node, inputs)) is not None:
            replaced[node.outputs[0]] = substitute
        elif any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            replaced.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [replaced.get(output, output) for output in outputs]


def before_indexing(output: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """Turn `log(beta[cell])` into `log(beta)[cell]`, and so on: once a cell instead of once a value."""

    def rewrite(node: Any, arguments: list[Tensor]) -> Tensor | None:
        if not isinstance(node.op, Elemwise) or len(node.outputs) != 1 or node.outputs[0].ndim != 1:
            return None
        long = [each.owner for each in arguments if not each.broadcastable[0]]
        if not long or not all(
            owner and isinstance(owner.op, AdvancedSubtensor) and owner.inputs[0].ndim == 1 for owner in long
        ):
            return None
        (source, index), *others = (owner.inputs for owner in long)
        length = source.type.shape[0]
        alike = all(s is source or (length is not None and s.type.shape[0] == length) for s, _ in others)
        if not alike or not all(
            i is index or (isinstance(i, Constant) and i.equals(index)) for _, i in others
        ):
            return None
        return node.op(*(each if each.broadcastable[0] else each.owner.inputs[0] for each in arguments))[
            index
        ]

    return rebuild([output], {each: each for each in inputs}, rewrite)[0]


def fingerprint(outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> str:
    """A digest that two graphs share only if they compute the same thing from `inputs`."""
    numbers: dict[Any, int] = {}
    digest = hashlib.sha256()

    def number(variable: Any) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            data = getattr(variable, "data", None) if isinstance(variable, Constant) else None
            if isinstance(variable, TensorSharedVariable) and variable not in inputs:
                data = variable.get_value(borrow=True)
            digest.update(str(variable.type).encode())
            digest.update(data.tobytes() if isinstance(data, np.ndarray) else repr(data).encode())
        return numbers[variable]

    for variable in inputs:
        number(variable)
    for node in toposort(outputs, blockers=inputs):
        digest.update(f"{_describe(node.op)}{[number(v) for v in (*node.inputs, *node.outputs)]}".encode())
    digest.update(str([number(output) for output in outputs]).encode())
    return digest.hexdigest()


def _describe(op: Any) -> str:
    name = f"{type(op).__module__}.{type(op).__qualname__}"
    if isinstance(op, Elemwise) and not hasattr(op.scalar_op, "fgraph"):
        return f"{type(op.scalar_op).__module__}.{op.scalar_op}"
    if isinstance(op, OpFromGraph):
        settings = [getattr(op, setting, None) for setting in ("family_name", "observed_as")]
        return f"{name}{settings}{fingerprint(op.inner_outputs, op.inner_inputs)}"
    if hasattr(op, "__props__") and not hasattr(op, "fgraph") and not isinstance(op, Elemwise):
        return f"{name}{[str(getattr(op, prop)) for prop in op.__props__]}"
    return hashlib.sha256(cloudpickle.dumps(op)).hexdigest()
