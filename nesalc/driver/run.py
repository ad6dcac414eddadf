"""Running tasks, on this machine's cores or on a cluster."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from nesalc.driver.options import RunOptions
from nesalc.driver.pool import Pool
from nesalc.driver.result import Refusal, Result
from nesalc.driver.tasks import Task
from nesalc.ir.query import Instance

__all__ = ["RunOptions", "run_instances", "run_tasks"]


def run_tasks(tasks: Sequence[Task], options: RunOptions) -> Generator[tuple[int, Result | Refusal]]:
    """Each task's position and answer, as they finish. Closing the generator ends the workers."""
    if options.scheduler is not None:
        from nesalc.driver.cluster import run_on_cluster

        yield from run_on_cluster(tasks, options)
        return
    yield from Pool(tasks, options).run()


def run_instances(instances: Sequence[Instance], options: RunOptions) -> Iterator[Result]:
    """The results in order, each as soon as those before it are in."""
    early: dict[int, Result] = {}
    with closing(run_tasks(instances, options)) as answers:
        for wanted in range(len(instances)):
            while wanted not in early:
                index, answer = next(answers)
                assert isinstance(answer, Result)
                early[index] = answer
            yield early.pop(wanted)
