"""Random models with simulated data, judged by a reference that shares no code with shiftfit."""

import pytest
from random_models import cases, study, verdicts

CHEAP_FORMS = [0, 26, 54, 66]  # exact, censored, by quadrature, and tied


@pytest.mark.parametrize("form", CHEAP_FORMS)
def test_a_seeded_few_get_right_answers(form):
    for variant in range(3):
        case = cases.case(form, variant)
        for part in study.PARTS:
            verdict = study.judge(case, part)
            assert verdict.outcome == verdicts.RIGHT, (str(case), part, verdict)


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
