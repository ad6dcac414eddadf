"""Training and verification in turn, until every instance is proved of the very bytes that are returned."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from nesalc.driver.tasks import Member, Task, load_task
from nesalc.ir import build
from nesalc.ir.exact import Array
from nesalc.ir.query import Instance, Network
from nesalc.networks.store import Revision, read_model
from nesalc.outcome import OUT_OF_TIME, Budget, Verdict
from nesalc.rules.data import DataSource
from nesalc.semantics import Source
from nesalc.training.adversary import split
from nesalc.training.fidelity import Labels, cost, held_out_rows
from nesalc.training.result import Repair, Round
from nesalc.training.rows import Data, dataset, input_rows
from nesalc.training.trainer import Trainer
from nesalc.training.weights import Editable

# Shares of the whole time, for one instance: of the original; of one that may need no repair; after training.
_GLANCE, _PATIENT_LOOK, _FIRST_PROOF = 1 / 40, 1 / 5, 1 / 12
_LEAST_SECONDS = 3.0
_CERTIFYING = 0.6  # Of the time that is left.
_MOST_FUTILE_ROUNDS = 3  # That end in an unknown for which time is not to blame.
_WATCHED_ANYWAY = 24  # Up to so many instances, training also keeps those that hold.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Request:
    programs: Sequence[Source]
    network: str
    inputs: Data
    labels: Data | None = None
    layers: Sequence[str] = ()
    output: Path | None = None


class Repairer:
    def __init__(self, request: Request, loading: LoadOptions, options: RunOptions) -> None:
        """Raises `InputError` for whatever is wrong with the request."""
        self._started, self._limit = time.monotonic(), options.timeout or DEFAULT_TIMEOUT
        self._request, self._loading, self._options = request, loading, options
        self._budget = Budget(self._started + self._limit)
        data = [each.path for each in (request.inputs, request.labels) if isinstance(each, DataSource)]
        _check_output(request, [*self._load(None).dependencies, *data])
        before = self._network_in(self._load(None, is_changing=True))
        source = loading.models.get(request.network) or Path(before.path)
        self._editable = Editable(read_model(Revision.of(source)))
        self._tagged = self._load(self._editable.tagged(), is_changing=True)
        self._layers = self._editable.layers(self._network_in(self._tagged), request.layers)
        records = [each.type for task in self._tagged.tasks for each in _sample(task).records]
        inputs = input_rows(request.inputs, request.network, before, dict.fromkeys(records))
        self._rows, self._before = inputs.values, _outputs(before, inputs.values)
        if not np.isfinite(self._before).all():
            row = np.argwhere(~np.isfinite(self._before))[0, 0]
            raise InputError.at(inputs.place, f"the network's output for row {row} is not finite")
        self._labels = None if request.labels is None else Labels.of(dataset(request.labels, "labels"), self._before)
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

    def _trainer(self) -> Trainer:
        rows, labels = self._rows[self._trained], self._labels and self._labels.at(self._trained)
        return Trainer(self._editable, self._layers, self._network_in(self._tagged), rows, labels)

    def _alternate(self, tell: Callable[[Round], None]) -> Repair:
        trainer, model, share, futile = None, self._editable.written({}), _GLANCE, 0
        while True:
            loaded = self._load(model)
            results = self._verify(loaded, max(share * self._limit, _LEAST_SECONDS), certify=False)
            if not self._rounds and _with(Verdict.UNKNOWN, results) and not _with(Verdict.VIOLATED, results):
                results = self._verify(loaded, max(_PATIENT_LOOK * self._limit, _LEAST_SECONDS), certify=False)
            if self._options.certify and len(_with(Verdict.HOLDS, results)) == len(loaded.tasks):
                results = self._verify(loaded, _CERTIFYING * self._budget.remaining, certify=True)
            tell(Round(self._rounds, list(results.values())))
            if len(_with(Verdict.HOLDS, results)) == len(loaded.tasks):
                return self._proved(model, loaded)
            self._budget.check()
            violated, unknown = _with(Verdict.VIOLATED, results), _with(Verdict.UNKNOWN, results)
            obstacles = [results[index] for index in unknown if OUT_OF_TIME not in (results[index].reason or "")]
            if (futile := futile + 1 if obstacles and not violated else 0) == _MOST_FUTILE_ROUNDS:
                return self._ended(reason=f"`{_title(obstacles[0])}` stays unknown: {obstacles[0].reason}")
            trainer = trainer or self._trainer()
            for index in range(len(loaded.tasks)) if len(loaded.tasks) <= _WATCHED_ANYWAY else (*violated, *unknown):
                example = results[index].counterexample if index in violated else None
                point = None if example is None else example.point
                if not trainer.watch(index, load_task(self._tagged.tasks[index])[0].query, point):
                    return self._ended(reason=f"no weights of these layers can mend `{_title(results[index])}`")
            trainer.press(violated, unknown if self._rounds or not violated else [])
            share = max(share * (1.5 if unknown else 1), _FIRST_PROOF)
            trainer.train(self._budget)
            model, self._rounds = trainer.model(), self._rounds + 1

    def _verify(self, loaded: Loaded, seconds: float, certify: bool) -> dict[int, Result]:
        """The instances that were in doubt go first. Only if they all hold are the others looked at."""
        doubtful = [index for index, each in self._latest.items() if each.verdict is not Verdict.HOLDS]
        others = sorted(set(range(len(loaded.tasks))) - set(doubtful))
        options, results = replace(self._options, timeout=seconds, certify=certify), {}
        for indices in filter(None, (doubtful, others)):
            self._budget.check()
            pool = Pool([loaded.tasks[index] for index in indices], options)
            with closing(pool.run(self._budget.deadline)) as answers:
                for place, answer in answers:
                    assert isinstance(answer, Result)
                    results[indices[place]] = self._latest[indices[place]] = answer
            if len(_with(Verdict.HOLDS, results)) < len(indices):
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


def _with(verdict: Verdict, results: Mapping[int, Result]) -> list[int]:
    return sorted(index for index, each in results.items() if each.verdict is verdict)


def _title(result: Result) -> str:
    return title(result.property, result.instance)


def _sample(task: Task) -> Instance:
    return task.first if isinstance(task, Member) else load_task(task)[0]


def _check_output(request: Request, read: Sequence[Path]) -> None:
    if (path := request.output) is None:
        return
    place = Span(str(path))
    if path.is_dir():
        raise InputError.at(place, "this is a folder", "name a file, such as fixed.onnx")
    if path.exists() and any(each.exists() and path.samefile(each) for each in read):
        raise InputError.at(place, "repair never overwrites a file that it reads", "name a new file")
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
