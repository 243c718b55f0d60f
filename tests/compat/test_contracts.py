"""What shiftfit assumes of other libraries' private names. After an upgrade, these fail first."""

import inspect

import arviz as az
import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.compile.ops import wrap_py
from scipy import stats

from shiftfit._compat import numba as of_numba
from shiftfit._compat import nutpie as of_nutpie
from shiftfit._compat import pymc as internals
from shiftfit._compat import pymc_ops
from shiftfit._compat import pytensor as of_pytensor
from shiftfit._compat import xarray as of_xarray
from shiftfit._compat.arviz import ELPDDataLOO
from shiftfit.graphs import evaluate, rebuild

CONTRACTS = {}


def contract(*names):
    def register(test):
        CONTRACTS.update(dict.fromkeys(names, test))
        return test

    return register


@pytest.fixture
def model():
    with pm.Model(coords={"unit": ["a", "b"]}) as model:
        scale = pm.HalfNormal("scale", pm.Data("width", 2.0), initval=3.0)
        pm.Potential("pull", -pm.Deterministic("twice", 2 * scale))
        pm.Normal("y", 0, scale, observed=[1.0, 2.0], dims="unit")
    return model


@contract(
    "log_density_of", "log_cdf_of", "log_survival_of", "quantile_of", "support_point_of", "support_point"
)
@contract("resize_of", "change_dist_size", "transform_of", "LogTransform", "normalize_rng_param", "Transform")
def test_pymc_asks_these_tables_about_an_op():
    class Probe(pm.SymbolicRandomVariable):
        extended_signature = "[rng],()->[rng],()"

    rng, inner = internals.normalize_rng_param(None), pt.dscalar()
    outputs = pt.random.normal(inner, rng=rng, return_next_rng=True)
    rv = Probe([rng, inner], list(outputs))(rng, np.float64(7))
    tables = {
        pm.logp: internals.log_density_of,
        pm.logcdf: internals.log_cdf_of,
        pm.logccdf: internals.log_survival_of,
        pm.icdf: internals.quantile_of,
        lambda rv, _: internals.support_point(rv): internals.support_point_of,
    }
    for number, (public, table) in enumerate(tables.items()):
        table.register(Probe, lambda op, value, rng, given, number=number, **_: given + number)
        assert evaluate(public(rv, 0.5)) == [7 + number]
    internals.resize_of.register(Probe, lambda op, rv, new_size, expand: pt.zeros(new_size))
    assert internals.change_dist_size(rv, (3,)).type.shape == (3,)
    internals.transform_of.register(Probe, lambda op, rv: internals.LogTransform())
    with pm.Model() as model:
        model.register_rv(rv, "probe")
    assert isinstance(model.rvs_to_transforms[rv], internals.Transform)
    assert model.value_vars[0].name == "probe_log__"


@contract("IntervalTransform", "LogOddsTransform")
def test_transforms_tell_a_priors_limits():
    uniform, beta = pm.Uniform.dist(2, 5), pm.Beta.dist(1, 2)
    assert type(internals.transform_of(beta.owner.op, beta)) is internals.LogOddsTransform
    assert evaluate(
        *internals.transform_of(uniform.owner.op, uniform).get_a_and_b(uniform.owner.inputs)[:2]
    ) == [2, 5]
    assert evaluate(internals.IntervalTransform(lambda: (None, 5.0)).backward(np.log(2.0))) == pytest.approx(
        [3]
    )


@contract("CensoredRV", "TruncatedRV", "continuous", "title_of", "set_title")
def test_wrappers_and_priors_keep_their_inputs_in_this_order():
    censored = pm.Censored.dist(pm.Truncated.dist(pm.ExGaussian.dist(mu=1, sigma=2, nu=3), 4, 7), 5, 6)
    truncated, *limits = censored.owner.inputs
    assert isinstance(censored.owner.op, internals.CensoredRV) and isinstance(
        truncated.owner.op, internals.TruncatedRV
    )
    assert isinstance(truncated.owner.op.base_rv_op, pm.ExGaussian.rv_type)
    assert evaluate(*truncated.owner.inputs[2:], *limits) == [1, 2, 3, 4, 7, 5, 6]
    assert "Normal" in internals.continuous.__all__ and internals.title_of(censored.owner.op) == "Censored"
    internals.set_title(censored.owner.op, "Renamed")
    assert "Renamed" in pm.printing.str_for_dist(censored)


@contract("check_parameters", "CheckParameterValue", "check_icdf_parameters", "check_icdf_value")
def test_a_check_has_its_value_first_and_then_its_conditions():
    value, given = pt.dscalar(), pt.constant(2.0)
    checked = internals.check_parameters(value, value > 0)
    assert isinstance(checked.owner.op, internals.CheckParameterValue) and checked.owner.inputs[0] is value
    assert np.isnan(evaluate(internals.check_icdf_value(given, given)))
    assert evaluate(internals.check_icdf_parameters(given, given > 0)) == [2]


@contract(
    "conditional_logp",
    "transformed_conditional_logp",
    "replace_rvs_by_values",
    "make_initial_point_expression",
)
def test_a_models_graphs_can_be_written_in_other_values(model):
    scale, value = model["scale"], pt.dscalar()
    values = {
        "rvs_to_values": model.rvs_to_values | {scale: value},
        "rvs_to_transforms": dict.fromkeys(model.basic_RVs),
    }
    graphs = [
        *internals.transformed_conditional_logp(model.basic_RVs, jacobian=False, **values)[1:],
        internals.conditional_logp({scale: value})[value],
        *internals.replace_rvs_by_values([model["twice"]], **values),
    ]
    expected = [*stats.norm.logpdf([1, 2], 0, 4), stats.halfnorm.logpdf(4, scale=2), 8]
    np.testing.assert_allclose(
        np.hstack(evaluate(*rebuild(graphs, {value: pt.constant(np.float64(4))}))), expected
    )
    starts = internals.make_initial_point_expression(
        free_rvs=[scale],
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
    )
    assert evaluate(*starts) == pytest.approx([3])


@contract("find_constants", "find_observations")
@contract("convert_dims", "shape_from_dims", "constant_fold")
def test_a_models_data_and_shapes_can_be_read(model):
    assert internals.find_constants(model) == {"width": 2}
    assert list(internals.find_observations(model)["y"]) == [1, 2]
    assert evaluate(*internals.shape_from_dims(internals.convert_dims("unit"), model)) == [2]
    assert internals.constant_fold(tuple(pm.Flat.dist(shape=3).shape)) == (3,)


def test_rare_priors_are_written_with_these_operations():
    def ops(prior):
        nodes = pytensor.graph.traversal.toposort([pm.logp(prior, pt.dscalar())])
        return {type(getattr(node.op, "scalar_op", node.op)): node.op for node in nodes}

    assert pymc_ops.I0e in ops(pm.Rice.dist(1, 1))
    assert pymc_ops.PolyaGammaLog in ops(pm.PolyaGamma.dist())
    spline = ops(pm.Interpolated.dist(np.array([0.0, 1.0]), np.array([0.5, 1.5])))[
        pymc_ops.SplineWrapper
    ].spline
    np.testing.assert_allclose([spline.get_knots(), spline.get_coeffs()], [[0, 1], [0.5, 1.5]])


@contract("widened")
def test_a_model_in_single_precision_can_be_rebuilt_in_double():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.Weibull("centre", 2, pm.HalfNormal("scale", 3)), 1, observed=[1.0, 2.0])
        expected = model.point_logps()
    wide = internals.widened(model)
    assert {each.dtype for each in wide.free_RVs + wide.value_vars} == {"float64"}
    assert wide.point_logps() == pytest.approx(expected)


@contract("copy_model", "set_transform")
def test_a_copy_has_all_of_a_model_and_can_be_changed_alone(model):
    copy = internals.copy_model(model)
    for name, held in vars(model).items():
        if isinstance(held, dict | list):  # a table that a later PyMC adds must be copied too
            assert len(vars(copy)[name]) == len(held), name
    assert copy.initial_point() == model.initial_point()
    assert copy.point_logps() == model.point_logps()
    internals.set_transform(copy, copy["scale"], None)
    assert [each.value_vars[0].name for each in (model, copy)] == ["scale_log__", "scale"]


@contract("after_naming")
def test_every_way_to_observe_names_the_variable_after_its_parents_and_its_value(monkeypatch):
    monkeypatch.setattr(pm.Model, "add_named_variable", pm.Model.add_named_variable)  # to be put back
    seen = []
    internals.after_naming(lambda model, each: seen.append((each.name, each in model.rvs_to_values)))
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), upper=3, observed=[1.0, 2.0])
    pm.observe(model, {"y": np.zeros(2)})
    assert seen == [("mu", True), ("y", True)] * 2


def test_every_name_taken_from_pymc_has_a_contract():
    taken = {name for name, value in vars(internals).items() if not name.startswith("_")}
    not_pymcs = {
        "Callable",
        "functools",
        "Any",
        "Mapping",
        "copy",
        "pm",
        "RandomVariable",
        "Variable",
        "clone_get_equiv",
        "toposort",
    }
    assert taken - not_pymcs == set(CONTRACTS)


def test_a_tag_stays_with_data_in_a_copy_of_the_model(model):
    model["width"].tag.design = "kept"
    model.set_initval(model["scale"], None)
    fixed = model.copy()
    assert fixed["width"] is not model["width"] and fixed["width"].tag.design == "kept"


def test_a_variable_can_be_redefined_under_what_uses_it():
    first = pt.constant(1.0) + 1
    later = 10 * first
    of_pytensor.redefine(first, pt.constant(1.0) + 4)
    assert evaluate(later) == [50]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_pytensor_says_which_numba_functions_can_be_stored():
    x = pt.dvector()
    function, storable = of_pytensor.to_numba([x], [2 * x])
    assert storable and function(np.ones(1))[0] == 2
    assert not of_pytensor.to_numba([x], [wrap_py([pt.dvector], [pt.dvector])(plus_one)(x)])[1]
    assert list((pytensor.config.base_compiledir / "numba").glob("*.nbi"))


def plus_one(x):
    return x + 1


def test_a_c_function_is_stored_loaded_and_called_by_its_address(monkeypatch):
    def add(first, second, third, out):
        out[0] = first[0] + second[0] + third[0]

    @numba.njit
    def call(address, values):
        start = values.ctypes.data
        of_numba.call_address(address, start, start + 8, start + 16, start + 24)
        return numba.carray(of_numba.as_pointer(start), 4, np.float64)[3]

    key, signature = inspect.getsource(add), numba.void(*[numba.types.CPointer(numba.float64)] * 4)
    assert call(of_numba.c_function(key, signature, lambda: (add, True)), np.arange(1.0, 5)) == 6
    monkeypatch.setattr(of_numba, "_functions", {})
    assert (
        call(of_numba.c_function(key, signature, lambda: pytest.fail("not stored")), np.arange(2.0, 6)) == 9
    )


def test_numba_asks_our_cache_for_a_function_that_python_calls(monkeypatch):
    def triple(x):
        return 3 * x

    monkeypatch.setattr(of_numba, "key_of", inspect.getsource)
    assert of_numba.outer(lambda _: 1e9)(triple)(2) == 6
    assert (again := of_numba.outer(lambda _: 0)(triple))(2) == 6
    assert sum(again.compiled.stats.cache_hits.values()) == 1


def test_arviz_returns_this_class_from_loo():
    draws = np.random.default_rng(1).normal(size=(2, 200, 5))
    assert (
        type(az.loo(az.from_dict({"posterior": {"x": draws}, "log_likelihood": {"y": draws}}))) is ELPDDataLOO
    )


def test_this_nutpie_is_one_whose_internals_are_known():
    assert of_nutpie.is_as_expected()  # tests/solvers has its draws from a known normal


def test_a_tree_made_without_aligning_is_the_one_that_xarray_makes():
    variables = {
        "x": (("draw", "cell"), np.ones((3, 2))),
        "status": ("cell", np.array(["ok", "failed"], object)),
    }
    days = np.array(["2020-01-01", "2020-01-02"], "datetime64[s]")
    coords = {"draw": np.arange(3), "cell": np.array(["a", "b"], object), "day": ("cell", days)}
    found = of_xarray.tree({"method": "map"}, {"posterior": of_xarray.dataset(variables, coords)})
    expected = xr.DataTree(
        xr.Dataset(attrs={"method": "map"}), {"posterior": xr.DataTree(xr.Dataset(variables, coords))}
    )
    xr.testing.assert_identical(found, expected)
    assert found["posterior"].path == "/posterior" and found["posterior"].parent is found
    assert (
        found["posterior/status"].sel(cell="b") == "failed"
        and found.copy()["posterior/day"].dtype == days.dtype
    )


def test_an_inner_function_and_a_linked_one_run_as_parts_of_their_caller():
    text = "define void @put(i64 %count, ptr %place) {\nstore i64 %count, ptr %place\nret void\n}"
    put, double = of_numba.linked_function("put", text), of_numba.inner(lambda x: 2 * x)
    place = np.zeros(1, np.int64)
    numba.njit(lambda place: put(double(21), place.ctypes.data))(place)
    assert place[0] == 42
