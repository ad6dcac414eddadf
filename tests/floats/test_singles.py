import numpy as np

from nesalc.floats.rounding import singles_below


def test_each_double_gets_the_largest_single_that_is_not_above_it():
    random = np.random.default_rng(0)
    sizes = np.concatenate([10 ** random.uniform(-50, 42, 10_000), [0, 1, 2.0**-149, 2.0**-150, 1e-320, 1e300, np.inf]])
    values = np.concatenate([sizes, -sizes])
    with np.errstate(over="ignore"):
        singles = singles_below(values)
        above = np.nextafter(singles, np.float32(np.inf))
    assert singles.dtype == np.float32
    assert (singles <= values).all()
    assert ((above > values) | (values == np.inf)).all()
