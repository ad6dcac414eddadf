import os

import pytest

from nesalc import work
from nesalc.driver.blas import use_one_thread

use_one_thread()  # The workers of `pytest -n` already fill the cores.
# Hundreds of tests start nesalc, and each would compile all of its source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _work_from_zero():
    """The work so far decides when loops are compiled, and must not depend on which tests ran before."""
    with work.afresh():
        yield
