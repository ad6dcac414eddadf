import os

from nesalc.driver.blas import use_one_thread

use_one_thread()  # The workers of `pytest -n` already fill the cores.
# Hundreds of tests start nesalc, and each would compile all of its source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
