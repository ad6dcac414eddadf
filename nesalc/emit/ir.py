"""The compiler's own readable form."""

from nesalc.analysis.simplify import violation
from nesalc.emit.target import Job, Product, comment
from nesalc.ir.printer import print_query
from nesalc.ir.validate import validate


def translate(job: Job) -> Product:
    validate(job.instance.query)
    return Product(comment("#", job.header) + print_query(job.instance.query, violation(job.instance.query)))
