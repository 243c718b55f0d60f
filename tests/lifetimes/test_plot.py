"""The Weibull plot. All data are simulated."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from lifetimes.fleets import TWO_PARAMETERS, fleet, maximum_likelihood, one_row_each
from scipy import stats

import shiftfit as sf
from shiftfit.plots import empirical, paper


def drawn(axes, label):
    return [line.get_xydata().T for line in axes.lines if line.get_label() == label]


def test_the_points_are_kaplan_and_meiers_and_the_line_is_the_fit():
    table = fleet()
    failed, units = table["state"] == "F", one_row_each(table)
    plots = sf.plot_weibull(sf.fit(table, "hours", event="state", counts="units", **TWO_PARAMETERS))
    axes = plots.get_target("weibull", {})
    [(times, heights)], [(line, of_line)] = drawn(axes, "failures"), drawn(axes, "fit")
    steps = stats.ecdf(stats.CensoredData.right_censored(units["hours"], units["state"] == "S")).cdf
    np.testing.assert_allclose(
        paper.probability_at(heights), (steps.evaluate(times) + steps.evaluate(times - 1e-6)) / 2
    )
    shape, scale = maximum_likelihood(table["hours"], failed, units=table["units"])[0]
    np.testing.assert_allclose(of_line, shape * np.log(line / scale), atol=1e-4)
    [marks] = [each for each in axes.collections if each.get_label() == "suspensions"]
    assert [segment[0, 0] for segment in marks.get_segments()] == list(table["hours"][~failed])
    [text] = plots.get_viz("figure").legends[0].get_texts()
    assert f"shape {shape:.3g}, scale {scale:,.0f}" in text.get_text()
    assert f"{failed.sum()} of 400 failed" in text.get_text()
    plt.close("all")


def test_failures_found_at_inspections_are_called_events_and_drawn_at_the_inspections():
    table = pd.DataFrame(
        {"start": [np.nan, 5, 12, 17, 20], "end": [5, 12, 20, 17, np.nan], "n": [40, 25, 9, 1, 7]}
    )
    result = sf.fit(table, "start", interval_end="end", counts="n", checks=False, **TWO_PARAMETERS)
    [(times, heights)] = drawn(sf.plot_weibull(result).get_target("weibull", {}), "failures")
    assert list(times[:2]) == [5, 12]
    np.testing.assert_allclose(paper.probability_at(heights[:2]), [40 / 82, 65 / 82])
    [note] = sf.plot_fit(result, kind="probability").get_target(None, {"panel": "density"}).texts
    assert note.get_text().startswith("n = 82: 75 events, 7 censored")
    plt.close("all")


def test_a_unit_is_at_risk_only_after_its_entry():
    low, high = np.array([2.0, 3, 5, 6]), np.array([2, np.inf, 5, 6])
    found = empirical.estimate(low, high, np.array([1, 3, 2, 2]), np.array([0, 0, 1, 4]))
    # One of six fails at 2, two of four at 5, and the last two at 6.
    np.testing.assert_allclose(found.mass, [1 / 6, 5 / 12, 5 / 12])


@settings(max_examples=25)
@given(st.floats(-4, 9), st.floats(-1.5, 1.2), st.floats(-14, -1), st.sampled_from([(2.2, 1.9), (7, 4.6)]))
def test_ticks_never_overlap_and_are_never_alone(power, decades, foot, inches):
    figure = plt.figure(figsize=inches)
    axes = figure.add_axes((0, 0, 1, 1))
    paper.rule(axes, (10**power, 10 ** (power + 10**decades)), (foot, max(foot + 2.5, 1)), inches)
    for axis in (axes.xaxis, axes.yaxis):
        boxes = [label.get_window_extent() for label in axis.get_ticklabels()]
        assert len(boxes) >= 2
        assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    plt.close(figure)
