"""One planted case through one check."""

import time
import traceback
from contextlib import ExitStack, nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from tests.stress.planted.checks import CHECKS, WrongError
from tests.stress.planted.planting import plant

WORK = 0.03

# Some ways of bounding begin only at sizes that would be too dear here.
_EARLY = {
    "nesalc.bounds.backward._WORK_TO_COMPILE": 0,
    "nesalc.bounds.backward._WORTH_FUSING": 1,
    "nesalc.bounds.maps._WORTH_COMPILING": 0,
    "nesalc.bounds.root.BLOCK_COST": 0,
    "nesalc.bounds.root._FEW_WEIGHTS": 0,
    "nesalc.bounds.root._WORTH_COMPILING": -1,
    "nesalc.bounds.sweep.FORWARD_COST": 0,
    "nesalc.bounds.sweep._HORIZON": 1,
    "nesalc.bounds.windows._DEAREST": 2,
    "nesalc.bounds.windows._LEAST_COST": 1,
    "nesalc.bounds.windows._TILE_NEURONS": 16,
    "nesalc.engine.neurons._BATCHES_TO_FIRST_SURVEY": 0,
}


class Finding(NamedTuple):
    seed: int
    check: str
    neurons: int
    branches: int
    seconds: float
    fault: str | None  # A wrong answer, or a crash.

    @property
    def is_crash(self):
        return self.fault is not None and self.fault.startswith("Traceback")


def _as_if_large():
    stack = ExitStack()
    for name, value in _EARLY.items():
        stack.enter_context(patch(name, value))
    return stack


def run_trial(seed, check, amount=WORK, **wishes):
    started, branches, fault = time.process_time(), 0, None
    planted = plant(seed, **CHECKS[check].wishes | wishes)
    try:
        with np.errstate(all="ignore"), _as_if_large() if planted.neurons % 2 else nullcontext():
            branches = CHECKS[check].run(planted, amount)
    except WrongError as error:
        fault = str(error)
    except Exception:
        fault = traceback.format_exc()
    return Finding(seed, check, planted.neurons, branches, time.process_time() - started, fault)


def in_turn(seed, checks, amount=WORK):
    return run_trial(seed, checks[seed % len(checks)], amount)
