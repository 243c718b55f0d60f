import pytest
import xarray as xr
from support import HARD_CASES, ROOT

import shiftfit as sf


@pytest.fixture
def saved():
    """Quadrature, by `case`, of the two simulated leave-one-out samples."""
    return xr.load_datatree(ROOT / "tests/data/format_1.nc")


def test_a_result_of_format_1_opens_whole(saved):
    table, scores = sf.summary(saved), sf.loo(saved).elpd_i.values.reshape(2, -1)
    for case, own in zip(HARD_CASES["leave_one_out"], scores, strict=True):
        assert table.loc[case["id"], "log_evidence"].iloc[0] == pytest.approx(case["log_evidence"], abs=0.002)
        assert own[0] == pytest.approx(case["elpd_of_minimum"], abs=0.01)
    assert len(sf.quantities(saved)) == 10
    assert sf.plot_fit(saved).viz["plot"].shape == (2, 2)


def test_a_result_of_a_later_format_is_refused(saved):
    saved.attrs["shiftfit_format"] = 99
    with pytest.raises(ValueError, match="newer"):
        sf.summary(saved)
