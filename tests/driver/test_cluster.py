import os
import signal

import pytest

from nesalc.driver.run import run_tasks
from tests.support.commands import nesalc
from tests.support.programs import FAMILY, FAMILY_VERDICTS, write_program
from tests.support.scripted import Scripted, has_ended, scripts, wait_until

distributed = pytest.importorskip("distributed")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(workers=2) as running:
        yield running


def test_a_family_runs_there_and_is_cached_here(tmp_path, cluster):
    flags = "--scheduler", cluster.scheduler_address, "--cache", tmp_path / "cache", "--format", "json"
    program = write_program(tmp_path, FAMILY)
    run = nesalc("check", program, "-v", *flags)
    assert run.verdicts == FAMILY_VERDICTS
    assert "bounded[side = 1, top = 2]: holds by" in run.err
    assert all(result["cached"] for result in nesalc("check", program, *flags).json["results"])


def test_a_lost_workers_instances_run_again(tmp_path, cluster):
    import psutil

    log = tmp_path / "pids"
    answers = run_tasks(scripts("hang", "fine"), Scripted(scheduler=cluster.scheduler_address, timeout=3, log=log))
    assert next(answers)[0] == 1
    wait_until(lambda: log.exists() and log.read_text())
    first = [int(pid) for pid in log.read_text().split()]
    ancestors = {parent.pid for parent in psutil.Process(first[0]).parents()}
    (lost,) = ancestors & {nanny.pid for nanny in cluster.workers.values()}
    os.kill(lost, signal.SIGKILL)
    ((index, result),) = answers
    assert (index, result.reason) == (0, "the time limit was reached")
    assert int(log.read_text().split()[0]) != first[0]
    wait_until(lambda: all(map(has_ended, first)))


def test_a_malformed_address_is_an_error(tmp_path):
    run = nesalc("check", write_program(tmp_path), "--scheduler", "nonsense://127.0.0.1:1")
    assert run.status == 2
    assert "cannot reach a scheduler" in run.err


def test_a_scheduler_without_workers_is_named(tmp_path):
    with local_cluster(workers=0) as empty:
        run = nesalc("check", write_program(tmp_path), "--scheduler", empty.scheduler_address, "--timeout", "0.1")
    assert run.status == 2
    assert "note: the scheduler has no workers" in run.err and "dask worker tcp://127.0.0.1:" in run.err
