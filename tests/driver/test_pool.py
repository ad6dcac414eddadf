import multiprocessing
import pickle

import numpy as np

from nesalc.backends import child
from nesalc.driver.options import RunOptions
from nesalc.driver.run import run_instances, run_tasks
from nesalc.driver.schedule import Schedule
from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.outcome import OUT_OF_TIME
from nesalc.processes.parcel import Parcel
from tests.support.models import write_dense
from tests.support.programs import FAMILY, FAMILY_VERDICTS, instances_of, write_program
from tests.support.scripted import Scripted, has_ended, scripts, wait_until


def reasons(names, **options):
    return [result.reason for result in run_instances(scripts(*names), Scripted(**options))]


def test_results_come_in_order(tmp_path, method):
    write_program(tmp_path)
    results = run_instances(instances_of(FAMILY, tmp_path), RunOptions(jobs=2, start_method=method))
    assert [result.verdict for result in results] == FAMILY_VERDICTS
    assert not multiprocessing.active_children()


def test_each_fault_costs_one_verdict(method):
    crash, memory, bug, fine = reasons(["crash", "memory", "bug", "fine"], jobs=1, start_method=method)
    assert "crashed" in crash
    assert memory == "it ran out of memory"
    assert "KeyError" in bug
    assert fine == "1 cores"


def test_an_overrun_is_killed_with_its_solver(tmp_path, method):
    log = tmp_path / "pids"
    assert reasons(["hang", "fine"], jobs=1, timeout=0.5, log=log, start_method=method) == [OUT_OF_TIME, "1 cores"]
    wait_until(lambda: all(has_ended(int(pid)) for pid in log.read_text().split()))


def test_closing_a_run_ends_its_workers(tmp_path):
    log = tmp_path / "pids"
    answers = run_tasks(scripts("hang", "fine"), Scripted(jobs=2, log=log))
    assert next(answers)[0] == 1
    wait_until(lambda: log.exists() and log.read_text())
    answers.close()
    wait_until(lambda: all(has_ended(int(pid)) for pid in log.read_text().split()))


def test_cores_pass_to_the_last_worker(method):
    assert reasons(["greedy", "fine"], jobs=3, start_method=method)[0] == "3 cores"
    assert reasons(["alone"], jobs=5) == ["5 cores"]


def test_workers_use_one_blas_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    assert reasons(["blas"], jobs=2) == ["1 thread"]


def test_families_stay_together_until_a_worker_would_idle():
    text = "property a(t: real) for n in range(6): {true} {t < n}\nproperty b(t: real): {true} {t < 0}"
    schedule = Schedule(instances_of(text), 2)
    assert [schedule.next_for(worker) for worker in (0, 1, 1, 0, 1, 0, 0, 1)] == [0, 6, 3, 1, 4, 2, 5, None]


def test_a_deep_graph_reaches_a_worker_and_its_solver(tmp_path, method, monkeypatch):
    monkeypatch.setattr(child, "START_METHOD", "spawn")
    write_dense(tmp_path / "f.onnx", [([[1]], [-(2.0**-10)])] * 300)
    text = 'network f = "f.onnx" property p(x): { 0 <= x <= 1 } y <- f(x) { y[0] <= 1 }'
    (result,) = run_instances(instances_of(text, tmp_path), RunOptions("z3", jobs=1, start_method=method))
    assert result.verdict == "holds"


def test_each_line_of_a_workers_log_names_its_instance(method, caplog):
    instances = instances_of("property p(t: real) for n in [2, 3]: { 0 <= t <= 1 } { t < n }")
    with caplog.at_level("INFO", "nesalc"):
        list(run_instances(instances, RunOptions(jobs=1, start_method=method)))
    assert "main.nesal: p[n = 3]: an earlier proof covers it" in caplog.messages
    assert all(line.startswith("main.nesal: p[n = ") for line in caplog.messages)


def test_a_deep_graph_travels_with_its_weights_once():
    weight = Exact(np.eye(64))

    def chain():
        node = Input("x", (64,))
        for _ in range(2000):
            node = build.relu(build.dense(weight, node))
        return node

    first, second = chain(), chain()
    parcel, bulk = pickle.loads(pickle.dumps(Parcel.pack([first, {second: 1}])))
    opened, table = parcel.open(bulk)
    assert len(bulk) == 1
    assert opened == first and table[first] == 1
    assert opened.operand.weight is opened.operand.operand.operand.weight


def test_a_parcel_names_each_model_once(tmp_path):
    write_program(tmp_path)
    instances = instances_of(FAMILY, tmp_path)
    model = instances[0].query.calls[0].network.onnx
    parcel, bulk = Parcel.pack(instances)
    assert model not in parcel.content
    assert [part for part in bulk.values() if isinstance(part, bytes)] == [model]
