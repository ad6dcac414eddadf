"""A query as text, one term to a line. Large constants are shown by their shape and digest."""

from fractions import Fraction

from nesalc.ir import graph
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import (
    Affine,
    And,
    Apply,
    Atom,
    Conv,
    Dense,
    Formula,
    Input,
    Junction,
    Node,
    Output,
    Select,
    Term,
)
from nesalc.ir.query import Query
from nesalc.ir.records import Field
from nesalc.ir.sparse import Sparse

_MOST_SHOWN = 32


def print_query(query: Query, violation: Formula) -> str:
    roles = {"precondition": query.precondition, "premise": query.premise, "goal": query.goal}
    parts = {**roles, "violation": violation}
    reported = [tensor.node for tensor in query.outputs.values()]
    called = [node for call in query.calls for node in (*call.arguments, *call.results)]
    names: dict[Term, str] = {each: each.name for each in query.inputs}
    lines = [f"input {each.name}: {'int' if each.whole else 'real'}{list(each.shape)}" for each in query.inputs]
    for term in graph.walk([*called, *reported, *parts.values()]):
        if not isinstance(term, Input):
            names[term] = f"%{len(names) - len(query.inputs)}"
            kind = f"real[{term.size}]" if isinstance(term, Node) else "bool"
            lines.append(f"{names[term]}: {kind} = {_definition(term, [names[child] for child in term.children])}")
    for call in query.calls:
        results, arguments = (", ".join(names[node] for node in nodes) for nodes in (call.results, call.arguments))
        lines.append(f"call {results} <- {call.name}({arguments})")
    lines += [f"output {name}: real{list(each.shape)} = {names[each.node]}" for name, each in query.outputs.items()]
    lines += [f"{role} {names[formula]}" for role, formula in parts.items()]
    return "\n".join(lines) + "\n"


def _definition(term: Term, operands: list[str]) -> str:
    match term:
        case Affine():
            products = [_product(matrix, operand) for (matrix, _), operand in zip(term.terms, operands, strict=True)]
            return " + ".join(
                products if products and not term.offset.signs().any() else [*products, _vector(term.offset)]
            )
        case Dense():
            return f"{constant_text(term.weight)} @ {operands[0]}"
        case Conv():
            name = "conv_transpose" if term.transposed else "conv"
            return f"{name}({constant_text(term.weight)}, {operands[0]}, {term.geometry})"
        case Apply(op=op):
            attributes = [*map(number_text, op.parameters), *[f"width={op.width}"] * (op.width > 1)]
            attributes += [repr(op.trees)] if op.trees else []
            return f"{op.name}({', '.join([*operands, *attributes])})"
        case Output():
            return f"result({operands[0]})"
        case Select():
            return "if {} then {} else {}".format(*operands)
        case Atom():
            return f"{'all' if term.every else 'any'}({operands[0]} {'<' if term.strict else '<='} 0)"
        case Junction():
            word, empty = (" and ", "true") if isinstance(term, And) else (" or ", "false")
            return word.join(operands) or empty
    raise TypeError(term)


def _product(matrix: Sparse, operand: str) -> str:
    if matrix.is_identity:
        return operand
    if matrix.height == matrix.width == matrix.count and (matrix.rows == matrix.columns).all():
        return f"{_vector(matrix.values)} * {operand}"
    if matrix.count > _MOST_SHOWN:
        return f"<{matrix.height}x{matrix.width}, {matrix.count} entries, {matrix.key[:4].hex()}> @ {operand}"
    entries = zip(matrix.rows, matrix.columns, matrix.values.fractions(), strict=True)
    return "{" + ", ".join(f"({i}, {j}): {number_text(value)}" for i, j, value in entries) + "} @ " + operand


def _vector(values: Exact) -> str:
    return constant_text(values if (values - values[:1]).signs().any() else values[0])


def field_text(field: Field) -> str:
    """As a program declares it."""
    name = field.name if field.column == field.name else f'{field.name} as "{field.column}"'
    if field.categories:
        return f"{name}: {{" + ", ".join(f'"{each}"' for each in field.categories) + "}"
    ends = (("from", field.least), ("to", field.greatest))
    return f"{name}: {field.kind}" + "".join(f" {word} {number_text(end)}" for word, end in ends if end is not None)


def constant_text(values: Exact) -> str:
    if values.size > _MOST_SHOWN:
        return f"<{'x'.join(map(str, values.shape))}, {values.key[:4].hex()}>"
    if not values.shape:
        return number_text(values.item())
    return "[" + ", ".join(constant_text(values[index]) for index in range(values.shape[0])) + "]"


def number_text(value: Fraction) -> str:
    """Exact: as a decimal if there is one, else as a quotient."""
    if value.denominator == 1 or decimal_factor(value.denominator) > 1:
        return str(value)
    return decimal_text(value)


def decimal_factor(denominator: int) -> int:
    """The least factor that turns a fraction with this denominator into a finite decimal."""
    odd = denominator // (denominator & -denominator)
    while odd % 5 == 0:
        odd //= 5
    return odd


def decimal_text(value: Fraction) -> str:
    """All the digits of a finite decimal, with a point and without an exponent."""
    places = value.denominator.bit_length()
    whole, part = divmod(abs(value.numerator) * 10**places // value.denominator, 10**places)
    return f"{'-' * (value < 0)}{whole}.{str(part).zfill(places).rstrip('0') or '0'}"
