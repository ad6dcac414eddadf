"""Training and verification in turn, until every instance is proved of the very bytes that are returned."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from nesalc.analysis.evaluate import evaluate
from nesalc.data.files import write_atomically
from nesalc.diagnostics import InputError, Span
from nesalc.driver.load import Loaded, choices, load_files
from nesalc.driver.naming import title
from nesalc.driver.options import DEFAULT_TIMEOUT, LoadOptions, RunOptions
from nesalc.driver.pool import Pool
from nesalc.driver.result import Result
from nesalc.driver.tasks import load_task
from nesalc.ir import build
from nesalc.ir.exact import Array
from nesalc.ir.query import Network
from nesalc.networks.store import Revision, read_model
from nesalc.outcome import OUT_OF_TIME, Budget, Verdict
from nesalc.rules.data import Dataset
from nesalc.semantics import Source
from nesalc.training.adversary import split
from nesalc.training.fidelity import Fidelity, Labels, cost, held_out_rows
from nesalc.training.result import Repair, Round
from nesalc.training.trainer import Trainer
from nesalc.training.weights import Editable

_FIRST_PROOF_SHARE = 1 / 30  # Of the whole time, for one instance.
_LEAST_PROOF_SECONDS = 3.0
_PATIENCE, _CERTIFYING = 4, 3  # Factors on that time.
_ROWS_AT_ONCE = 256
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    programs: Sequence[Source]
    network: str
    inputs: Dataset
    labels: Dataset | None = None
    layers: Sequence[str] = ()
    output: Path | None = None


class Repairer:
    def __init__(self, request: Request, loading: LoadOptions, options: RunOptions) -> None:
        """Raises `InputError` for whatever is wrong with the request."""
        self._started, self._limit = time.monotonic(), options.timeout or DEFAULT_TIMEOUT
        self._request, self._loading, self._options = request, loading, options
        self._budget = Budget(self._started + self._limit)
        _check_output(request, self._load(None).dependencies)
        before = self._network_in(self._load(None, is_changing=True))
        source = loading.models.get(request.network) or Path(before.path)
        self._editable = Editable(read_model(Revision.of(source)))
        self._tagged = self._load(self._editable.tagged(), is_changing=True)
        self._layers = self._editable.layers(self._network_in(self._tagged), request.layers)
        self._rows = request.inputs.rows(sum(each.size for each in before.inputs), f"the input of `{request.network}`")
        self._before = _outputs(before, self._rows)
        if not np.isfinite(self._before).all():
            row = np.argwhere(~np.isfinite(self._before))[0, 0]
            raise InputError.at(request.inputs.place, f"the network's output for row {row} is not finite")
        self._labels = None if request.labels is None else Labels.of(request.labels, self._before)
        self._trained, self._held = held_out_rows(len(self._rows))
        self._latest: dict[int, Result] = {}
        self._rounds = 0

    def _load(self, model: bytes | None, is_changing: bool = False) -> Loaded:
        name, loading = self._request.network, self._loading
        loading = loading if model is None else replace(loading, models={**loading.models, name: model})
        loaded = load_files(self._request.programs, replace(loading, changing=(name,) * is_changing))
        if loaded.errors and is_changing:  # Such as a result that is needed as a constant.
            return self._load(model)
        if loaded.errors:
            raise InputError(*loaded.errors)
        return loaded

    def _network_in(self, loaded: Loaded) -> Network:
        name = self._request.network
        calls = [call for task in loaded.tasks for call in load_task(task)[0].query.calls]
        networks = {call.network.onnx: call.network for call in calls if call.name == name}
        if len(networks) == 1:
            return next(iter(networks.values()))
        place = Span(str(self._request.programs[0].path))
        if networks:
            hint = f"give them one with -D {name}=PATH, and the same `from` and `to`"
            raise InputError.at(place, f"the programs declare `{name}` as different networks", hint)
        raise InputError.at(place, f"no property calls a network `{name}`", choices(name, {c.name for c in calls}))

    def run(self, tell: Callable[[Round], None] = lambda _: None) -> Repair:
        with _one_thread():
            try:
                return self._alternate(tell)
            except TimeoutError:
                return self._ended(reason=OUT_OF_TIME)

    def _alternate(self, tell: Callable[[Round], None]) -> Repair:
        trainer = Trainer(self._editable, self._layers, self._network_in(self._tagged), self._rows)
        fidelity = Fidelity(self._before.astype(np.float32), self._labels)
        model, seconds = self._editable.written({}), max(self._limit * _FIRST_PROOF_SHARE, _LEAST_PROOF_SECONDS)
        seconds, is_patient = seconds * (_CERTIFYING if self._options.certify else 1), True
        while True:
            loaded = self._load(model)
            results = self._verify(loaded, seconds)
            tell(Round(self._rounds, list(results.values())))
            doubtful = [index for index, each in results.items() if each.verdict is not Verdict.HOLDS]
            if not doubtful and len(results) == len(loaded.tasks):
                return self._proved(model, loaded)
            self._budget.check()
            unknown = [index for index in doubtful if results[index].verdict is Verdict.UNKNOWN]
            if unknown == doubtful and is_patient:  # The original may need no repair.
                seconds, is_patient = seconds * _PATIENCE, False
                continue
            is_patient = False
            for index in doubtful:
                example, query = results[index].counterexample, load_task(self._tagged.tasks[index])[0].query
                if not trainer.can_change(index, query, None if example is None else example.point):
                    name = title(results[index].property, results[index].instance)
                    return self._ended(reason=f"`{name}` is violated whatever the weights of these layers are")
            trainer.press(doubtful, unknown if self._rounds else [])
            seconds *= 1.5 if unknown and self._rounds else 1
            trainer.train(fidelity, self._trained, self._budget)
            model, self._rounds = trainer.model(), self._rounds + 1

    def _verify(self, loaded: Loaded, seconds: float) -> dict[int, Result]:
        """The instances that were in doubt go first. Only if they all hold are the others looked at."""
        doubtful = [index for index, each in self._latest.items() if each.verdict is not Verdict.HOLDS]
        others = sorted(set(range(len(loaded.tasks))) - set(doubtful))
        results: dict[int, Result] = {}
        for indices in filter(None, (doubtful, others)):
            self._budget.check()
            pool = Pool([loaded.tasks[index] for index in indices], replace(self._options, timeout=seconds))
            with closing(pool.run(self._budget.deadline)) as answers:
                for place, answer in answers:
                    assert isinstance(answer, Result)
                    results[indices[place]] = self._latest[indices[place]] = answer
            if len(results) < len(indices) or any(each.verdict is not Verdict.HOLDS for each in results.values()):
                break
        return results

    def _proved(self, model: bytes, loaded: Loaded) -> Repair:
        after = self._network_in(self._load(model, is_changing=True))
        held, changed = self._held, tuple(each.weight for each in self._layers) if self._rounds else ()
        lost = cost(self._before[held], _outputs(after, self._rows[held]), self._labels, held) if len(held) else None
        found = [*loaded.warnings, *(each for result in self._latest.values() for each in result.diagnostics)]
        if self._request.output is not None:
            write_atomically(self._request.output, model)
        return replace(self._ended(), model=model, layers=changed, cost=lost, warnings=tuple(dict.fromkeys(found)))

    def _ended(self, reason: str | None = None) -> Repair:
        results = tuple(self._latest[index] for index in sorted(self._latest))
        return Repair(None, results, rounds=self._rounds, seconds=time.monotonic() - self._started, reason=reason)


def _check_output(request: Request, read: Sequence[Path]) -> None:
    if (path := request.output) is None:
        return
    place = Span(str(path))
    if path.is_dir():
        raise InputError.at(place, "this is a folder", "name a file, such as fixed.onnx")
    if path.exists() and any(each.exists() and path.samefile(each) for each in read):
        raise InputError.at(place, "repair never overwrites a file that the program reads", "name a new file")
    if path.suffix.lower() in (".gz", ".nnet", ".nesal", ".npy", ".npz", ".csv"):
        raise InputError.at(place, "the repaired model is a plain ONNX file", "end its name with .onnx")
    folder = next(each for each in path.absolute().parents if each.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError.at(place, f"cannot write into {folder}")


def _outputs(network: Network, rows: Array) -> Array:
    node = build.concat([output.node for output in network.outputs.values()])
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return np.vstack([evaluate([node], split(part.T, network.inputs))[node].T for part in parts])


@contextmanager
def _one_thread() -> Iterator[None]:
    """A forked verifier cannot use a pool of threads that its parent has started."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
