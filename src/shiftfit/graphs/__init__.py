"""Asking, rewriting and evaluating PyTensor graphs."""

from shiftfit.graphs.asking import (
    dependents,
    is_constant,
    is_data,
    is_made_by,
    is_random,
    nearest,
    scalar_op_of,
    select_like,
    selected_from,
)
from shiftfit.graphs.equal_elements import equal_elements
from shiftfit.graphs.evaluating import (
    NumpyFunction,
    batched_function,
    evaluate,
    folded,
    in_double_precision,
    shape_of,
)
from shiftfit.graphs.fingerprints import fingerprint, is_self_contained
from shiftfit.graphs.inverting import Inverse, invert
from shiftfit.graphs.priors import default_transform, is_flat, limits, prior_cdf
from shiftfit.graphs.probing import Probe
from shiftfit.graphs.ragged import Ragged
from shiftfit.graphs.rewriting import before_indexing, fresh, rebuild, vectorized
from shiftfit.graphs.rows import at_rows, row_keys
