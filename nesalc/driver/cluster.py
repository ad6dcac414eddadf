"""Running instances on a Dask cluster, whose workers need none of our files."""

import logging
import multiprocessing
import queue
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nesalc.diagnostics import InputError
from nesalc.driver.cache import Cache
from nesalc.driver.decider import undecided
from nesalc.driver.options import DEFAULT_TIMEOUT, RunOptions
from nesalc.driver.pool import Pool
from nesalc.driver.result import Refusal, Result
from nesalc.driver.tasks import Task, load_task
from nesalc.ir.query import Instance
from nesalc.processes.child import Relay
from nesalc.processes.parcel import Bulk, Parcel
from nesalc.version import VERSION

_LARGEST_BATCH = 50
_BATCHES_PER_THREAD = 8
_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 1.0  # With no result, before the scheduler is asked whether it has workers.
# What each batch's process would otherwise import for itself. It runs the `dask` script's imports too.
_PRELOADED = ["dask.__main__", "highspy", "nesalc.backends.auto", "nesalc.driver.worker", "onnxruntime"]
_LOG = logging.getLogger(__name__)

Answers = Iterator[tuple[int, Result | Refusal]]


def run_on_cluster(tasks: Sequence[Task], options: RunOptions) -> Answers:
    """Rows are read and the cache is kept here, where the files are."""
    if options.lemmas is not None:
        raise InputError.at(None, "--rules cannot be used with --scheduler", "the workers cannot read the rule file")
    if options.certificates is not None:
        hint = "the workers cannot write to this folder; `--certify` alone works"
        raise InputError.at(None, "--certificates cannot be used with --scheduler", hint)
    cache = None if options.cache is None else Cache(options.cache, options)
    with _connect(options.scheduler) as client:
        batches = _Batches(client, replace(options, scheduler=None, cache=None, jobs=1), len(tasks))
        notes = {}
        for index, task in enumerate(tasks):
            try:
                instance, notes[index] = load_task(task)
            except InputError as error:
                yield index, Refusal(error.diagnostics)
                continue
            known = None if cache is None else cache.recall(instance)
            if known is not None and not (options.searches_on if known.counterexample else options.certify):
                yield index, known.noting(notes[index])
            else:
                batches.add(index, instance)
        for index, instance, result in batches.results():
            yield index, (result if cache is None else cache.keep(instance, result)).noting(notes[index])


def _connect(address: str | None) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError.at(None, "--scheduler needs Dask", "run `pip install 'nesalc[cluster]'`") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "give the address that `dask scheduler` prints"
        raise InputError.at(None, f"cannot reach a scheduler at {address}: {error}", hint) from None


class _Batches:
    """Neighbours travel together, since they share their work and the start of a process."""

    def __init__(self, client: Any, options: RunOptions, total: int) -> None:
        self._client = client
        self._options = options
        self._relay = Relay.to_own_log()
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threads = max(sum(client.nthreads().values()), 1)
        self._size = min(total // (_BATCHES_PER_THREAD * threads), _LARGEST_BATCH)
        self._filling: list[tuple[int, Instance]] = []
        self._bulk: dict[str, Any] = {}
        self._running: dict[Any, list[tuple[int, Instance]]] = {}

    def add(self, index: int, instance: Instance) -> None:
        self._filling.append((index, instance))
        if len(self._filling) >= self._size:
            self._submit()

    def _submit(self) -> None:
        batch, self._filling = self._filling, []
        parcel, bulk = Parcel.pack([instance for _, instance in batch])
        parts = {name: self._send_once(name, part) for name, part in bulk.items()}
        future = self._client.submit(_decide, VERSION, parcel, parts, self._options, self._relay.level, pure=False)
        future.add_done_callback(self._done.put)
        self._running[future] = batch

    def _send_once(self, name: str, part: object) -> Any:
        if name not in self._bulk:
            # A task, not `scatter`: the scheduler keeps a task, and can run it again when a worker is lost.
            self._bulk[name] = self._client.submit(_same, part, key=f"nesalc-{VERSION}-{name}")
        return self._bulk[name]

    def results(self) -> Iterator[tuple[int, Instance, Result]]:
        if self._filling:
            self._submit()
        while self._running:
            future = self._next_done()
            batch = self._running.pop(future)
            try:
                results, records = future.result()
                for record in records:
                    self._relay.emit(record)
            except InputError:
                raise
            except Exception as error:
                reason = f"the cluster could not run it: {type(error).__name__}: {error}"
                results = [undecided(instance, self._options, reason) for _, instance in batch]
            for (index, instance), result in zip(batch, results, strict=True):
                yield index, instance, result

    def _next_done(self) -> Any:
        """A cluster may start workers only once it has tasks, so it gets an instance's time to do so."""
        limit, empty_since = self._options.timeout or DEFAULT_TIMEOUT, None
        while True:
            with suppress(queue.Empty):
                return self._done.get(timeout=_PATIENCE_SECONDS)
            if self._client.nthreads():
                empty_since = None
            elif empty_since is None:
                empty_since = time.monotonic()
                _LOG.warning("the scheduler has no workers; waiting up to %g s for one", limit)
            elif time.monotonic() - empty_since >= limit:
                hint = f"start one with `dask worker {self._client.scheduler.address}`"
                raise InputError.at(None, f"the scheduler has had no workers for {limit:g} s", hint)


def _same(part: object) -> object:
    return part


def _decide(
    version: str, parcel: Parcel, bulk: Bulk, options: RunOptions, level: int
) -> tuple[list[Result | Refusal], list[logging.LogRecord]]:
    """On a Dask worker: a process of our own, so that the time limit is as hard as anywhere."""
    if version != VERSION:
        raise InputError.at(None, f"a worker has nesalc {VERSION}, not {version}", "install the same version on all")
    method = "spawn"
    if "forkserver" in multiprocessing.get_all_start_methods():  # As safe as spawning among Dask's threads.
        method = "forkserver"
        multiprocessing.set_forkserver_preload(_PRELOADED)
    records: list[logging.LogRecord] = []
    answers = dict(Pool(parcel.open(bulk), replace(options, start_method=method), Relay(level, records.append)).run())
    return [answers[index] for index in sorted(answers)], records
