"""The compiler's own readable form."""

from nesalc.analysis.simplify import violation
from nesalc.emit.target import Job, TargetFiles, comment
from nesalc.ir.printer import print_query
from nesalc.ir.validate import validate


def translate(job: Job) -> TargetFiles:
    validate(job.instance.query)
    return TargetFiles(comment("#", job.header) + print_query(job.instance.query, violation(job.instance.query)))
