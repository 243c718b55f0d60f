"""What shiftfit takes from below PyMC's top level."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import pymc as pm
from pymc.backends.arviz import find_constants, find_observations
from pymc.distributions import continuous
from pymc.distributions.censored import CensoredRV
from pymc.distributions.dist_math import check_icdf_parameters, check_icdf_value, check_parameters
from pymc.distributions.distribution import _support_point as support_point_of
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import _change_dist_size as resize_of
from pymc.distributions.shape_utils import change_dist_size, convert_dims, shape_from_dims
from pymc.distributions.transforms import _default_transform as transform_of
from pymc.distributions.truncated import TruncatedRV
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.abstract import _icdf as quantile_of
from pymc.logprob.abstract import _logccdf as log_survival_of
from pymc.logprob.abstract import _logcdf as log_cdf_of
from pymc.logprob.abstract import _logprob as log_density_of
from pymc.logprob.basic import conditional_logp, transformed_conditional_logp
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform, Transform
from pymc.logprob.utils import CheckParameterValue, replace_rvs_by_values
from pymc.pytensorf import constant_fold, normalize_rng_param
from pytensor.graph.basic import Variable, clone_get_equiv
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

_TABLES = "named_vars named_vars_to_dims values_to_rvs rvs_to_values rvs_to_transforms rvs_to_initial_values"
_LISTS = "free_RVs observed_RVs deterministics potentials data_vars"


def copy_model(model: pm.Model, replaced: Mapping[Any, Any] | None = None) -> pm.Model:
    """A copy that shares the model's data. `Model.copy` duplicates those, and refuses initial values."""
    tables = {name: getattr(model, name) for name in (*_TABLES.split(), "_coords", "_dim_lengths")}
    held = [each for table in tables.values() for each in table.values() if isinstance(each, Variable)]
    copies = clone_get_equiv([], held, copy_inputs=False, copy_orphans=False, memo=dict(replaced or {}))

    def copied(each: Any) -> Any:
        return copies.get(each, each) if isinstance(each, Variable) else each

    twin = pm.Model(model.name, check_bounds=model.check_bounds, model=None)
    for name, table in tables.items():
        getattr(twin, name).update({copied(key): copied(value) for key, value in table.items()})
    for name in _LISTS.split():
        getattr(twin, name).extend(map(copied, getattr(model, name)))
    return twin


def widened(model: pm.Model) -> pm.Model:
    """The model itself or, if it has priors in single precision, a copy in double. floatX must be float64."""
    if all(rv.dtype != "float32" for rv in model.free_RVs):
        return model
    wide: dict[Any, Any] = {}
    for node in toposort(model.named_vars.values()):
        op, inputs = node.op, [wide.get(each, each) for each in node.inputs]
        if isinstance(op, RandomVariable) and op.dtype == "float32":
            op = copy.copy(op)
            op.dtype = "float64"
        if isinstance(op, pm.SymbolicRandomVariable) and node.outputs[-1].dtype == "float32":
            sized = op.size_param(node) is not None  # then its inputs are rng, size and its parameters
            remade = (op.rebuild_rv(*inputs[2:], size=inputs[1]) if sized else op.rv_op(*inputs)).owner
        else:
            remade = op.make_node(*inputs)
        for old, new in zip(node.outputs, remade.outputs, strict=True):
            wide[old], new.name, new.tag = new, old.name, old.tag
    model = copy_model(model, wide)
    for rv in model.free_RVs:
        set_transform(model, rv, model.rvs_to_transforms[rv])
    return model


def after_naming(callback: Callable[[pm.Model, Any], None]) -> None:
    """Call this whenever a model gains a variable, once that has its value.

    It is the one step that `observed=`, `pm.observe`, `pm.do` and `Model.copy` all take, and PyMC has no hook.
    """
    name_it = pm.Model.add_named_variable

    @functools.wraps(name_it)
    def add_named_variable(model: pm.Model, variable: Any, *args: Any, **kwargs: Any) -> None:
        name_it(model, variable, *args, **kwargs)
        callback(model, variable)

    pm.Model.add_named_variable = add_named_variable


def title_of(op: Any) -> str:
    return getattr(op, "_print_name", [type(op).__name__])[0]


def set_title(op: Any, title: str) -> None:
    op._print_name = title, f"\\operatorname{{{title}}}"


def set_transform(model: pm.Model, rv: Any, transform: Transform) -> None:
    del model.values_to_rvs[model.rvs_to_values[rv]]
    model.create_value_var(rv, default_transform=None, transform=transform)
