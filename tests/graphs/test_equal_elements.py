import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from shiftfit.graphs import equal_elements

INDEX, X = np.array([1, 0, 1, 1, 0, 1]), np.array([5.0, 5, 5, 900, 5, 1000])
a, b = pm.Normal.dist(), pm.Normal.dist(shape=2)


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (a, [0, 0, 0, 0, 0, 0]),
        (pt.exp(b[INDEX] + a), [0, 1, 0, 0, 1, 0]),
        (a + pt.exp(-X / a), [0, 0, 0, 1, 0, 2]),  # equal in floating point for most values of a
        (pt.maximum(a, X) + b[INDEX], [0, 1, 0, 2, 1, 3]),
        (pt.dot(np.eye(2)[INDEX], b), [0, 1, 0, 0, 1, 0]),
        ((np.column_stack([X, INDEX]) * b).sum(axis=1), [0, 1, 0, 2, 1, 3]),
        (pt.concatenate([[0], b.cumsum()])[INDEX], [0, 1, 0, 0, 1, 0]),
        (pt.full(6, a).cumsum(), [0, 1, 2, 3, 4, 5]),
    ],
)
def test_elements_are_equal_only_where_the_graph_makes_them_so(tensor, expected):
    assert list(equal_elements([tensor], (6,))) == expected
