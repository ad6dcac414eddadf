import highspy
import numpy as np
import pytest

from nesalc.lp.program import Draft, LinearProgram
from nesalc.outcome import Budget


def program(limit):
    """Is there a point of the unit square with `x + y >= limit`?"""
    draft = Draft()
    columns = draft.add_columns(np.zeros(2), np.ones(2))
    rows = draft.add_rows(1, -np.inf, -limit)
    draft.add_entries(rows.repeat(2), columns, -1.0)
    draft.soften(rows)
    return LinearProgram(draft)


def use_highs(threads):
    highspy.Highs.resetGlobalScheduler(True)
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", threads)
    highs.addVar(0, 1)
    return highs.run()


def test_a_host_that_has_used_highs_with_other_threads_changes_nothing():
    assert use_highs(threads=3) == highspy.HighsStatus.kOk
    is_closed, optimum = program(2.5).least_margin(Budget(np.inf))
    assert is_closed and optimum.values[0] == pytest.approx(0.5)


@pytest.mark.parametrize("limit", [2.0, 2 - 1e-15, np.nan])
def test_what_is_feasible_or_no_number_is_never_closed(limit):
    assert not program(limit).least_margin(Budget(np.inf))[0]
