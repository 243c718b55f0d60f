"""Random models with simulated data, judged by a reference that shares no code with shiftfit."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from random_models import answers, cases, chains, study, verdicts
from random_models.density import Density
from random_models.shifts import by_variable
from random_models.space import Space

CHEAP_FORMS = [0, 26, 54, 66]  # exact, censored, by quadrature, and tied
# Two peaks under a moving bound, a peak beside two poles, and contaminants with a plain shift and with a product.
ONCE_WRONG = [(50, 10, "mode"), (36, 12, "mode"), (78, 11, "posterior"), (86, 11, "mode")]
# A chart that neglects a region, and two shifts that slide together.
ONCE_WRONG += [(55, 9, "posterior"), (59, 4, "mode")]
# Two peaks along a second ridge, four under one chart, and a kink under a moving edge.
ONCE_WRONG += [(65, 2, "mode"), (82, 2, "posterior"), (85, 6, "mode")]
# Peaks that are only just high enough to count beside a pole, and beside two.
ONCE_WRONG += [(28, 0, "mode"), (35, 9, "mode")]


@pytest.mark.parametrize("form", CHEAP_FORMS)
def test_a_seeded_few_get_right_answers(form):
    for variant in range(3):
        case = cases.case(form, variant)
        for part in study.PARTS:
            verdict = study.judge(case, part)
            assert verdict.outcome == verdicts.RIGHT, (str(case), part, verdict)


@pytest.mark.parametrize(("form", "variant", "part"), ONCE_WRONG)
@pytest.mark.slow
def test_hard_cases_get_right_answers(form, variant, part):
    assert study.judge(cases.case(form, variant), part).outcome == verdicts.RIGHT


@pytest.mark.parametrize("form", [1, 3, 8, 11, 14, 21, 35, 45])
def test_the_declared_model_and_the_reference_have_one_density(form):
    case = cases.case(form, 1)
    density, model = (
        Density(case),
        pm.model.transform.conditioning.remove_value_transforms(answers.model(case)),
    )
    declared = pytensor.function(model.value_vars, model.logp(), mode=pytensor.compile.mode.Mode("py", None))
    _, points = chains.temper(Space.whole(density), 60, moves=2, kept=1, rng=np.random.default_rng(0))
    points = points[:, ::20]
    heights = [declared(**by_variable(case.names, point + case.origins)) for point in points.T]
    assert np.ptp(heights - density(points)) < 1e-5


@pytest.mark.slow
def test_of_a_thousand_none_is_wrong_and_nearly_all_get_an_answer():
    results = study.run(range(100), range(10))
    study.print_tally(results)
    faulty = [
        key
        for key, parts in results.items()
        for each in parts.values()
        if each.outcome in verdicts.NEVER_ALLOWED
    ]
    assert not faulty
    assert study.share_answered(results) >= 0.98
