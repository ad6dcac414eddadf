from fractions import Fraction

import numpy as np
import pytest

from nesalc.ir.nodes import FALSE, TRUE
from nesalc.semantics.family import Family
from tests.support.programs import compiled, errors, is_true, value_at

NETWORK = 'network f = "net.onnx"\n'


def parameters(compilation):
    return [{name: value.floats.tolist() for name, value in each.parameters.items()} for each in compilation.instances]


def test_calls_compose_and_name_their_results(folder):
    text = NETWORK + "property p(x): { true } y <- f(x) and z <- f(y[1:] + 1) let d = z[2] { d > 0 }"
    query = compiled(text, folder).instances[0].query
    assert [(each.name, each.shape) for each in query.inputs] == [("x", (2,))]
    assert [call.name for call in query.calls] == ["f", "f"]
    outputs = {name: value_at(each.node, query, x=[1, -1]).floats.tolist() for name, each in query.outputs.items()}
    assert outputs == {"y": [1, 0, 1], "z": [1, 2, 3]}


@pytest.mark.parametrize("shape", ["[2]", "[1, 2]", "[2, 1, 1]"])
def test_axes_of_length_one_do_not_matter(folder, shape):
    assert compiled(NETWORK + f"property p(x: real{shape}): {{ true }} y <- f(x) {{ y >= 0 }}", folder).instances


def test_a_part_of_a_network(folder):
    text = 'network to = "net.onnx" to "hidden_0" property from(real): { true } h <- to(real) { h >= 0 }'
    assert compiled(text, folder).instances[0].query.outputs["h"].shape == (2,)


def test_an_implication_is_split_after_expansion():
    text = "def guarded(t) = t > 0 -> t > 1 and t > 2  property p(s: real): { true } let c = guarded(s + 1) { (c) }"
    instance = compiled(text).instances[0]
    assert [value_at(instance.query.premise, instance.query, s=s) for s in (-1, 0)] == [False, True]
    assert [clause.text for clause in instance.clauses] == ["(s + 1) > 1", "(s + 1) > 2"]
    assert list(instance.clauses[0].values) == ["s + 1"]
    assert not instance.guards


def test_a_conjunction_of_implications_has_guards():
    text = "property p(x: real[2]): { true } { all(x[i] > 0 -> x[i] > 1 for i in range(2)) and x <= 9 }"
    instance = compiled(text).instances[0]
    assert instance.query.premise == TRUE
    assert [guard.text for guard in instance.guards] == ["x[0] > 0", "x[1] > 0"]
    assert len(instance.clauses) == 3


def test_a_library_clause_is_placed_and_worded_as_the_call():
    text = "import equivalence\nproperty p(u: real[2], v: real[2]):\n{ true } { close(u, v, 0.5) }"
    (clause,) = compiled(text).instances[0].clauses
    assert (clause.text, list(clause.values)) == ("norm_inf(u - v) <= 0.5", ["norm_inf(u - v)"])
    assert (clause.span.file, clause.span.line, clause.span.column) == ("main.nesal", 3, 12)


def test_the_last_family_variable_varies_fastest():
    family = compiled("property p() for a in [1, 2], b in [[0, 1], [2, 3]]: { true } { a < b }")
    assert parameters(family) == [{"a": a, "b": b} for a in (1, 2) for b in ([0, 1], [2, 3])]
    assert [each.query.goal for each in family.instances] == [FALSE, TRUE, FALSE, FALSE]


def test_a_family_variable_may_use_an_earlier_one():
    family = compiled("property p(x: real[n]) for n in [1, 2], i in range(n): { true } { x[i] > 0 }")
    assert parameters(family) == [{"n": 1, "i": 0}, {"n": 2, "i": 0}, {"n": 2, "i": 1}]


def test_a_family_shares_what_its_variables_do_not_touch(folder):
    text = NETWORK + "property p(x) for r in [1, 2]: { 0 <= x <= 1 } y <- f(x) { y <= r }"
    first, second = (each.query for each in compiled(text, folder).instances)
    assert first.precondition is second.precondition
    assert first.calls[0] is second.calls[0]
    assert first.goal != second.goal


def test_a_large_family_is_rebuilt_on_demand():
    count = Family.KEPT + 5
    text = f"property p(t: real) for i in range({count}): {{ t == i }} {{ true }} property q(): {{ true }} {{ true }}"
    instances = compiled(text).instances
    assert len(instances) == count + 1
    assert [each.property for each in instances[-2:]] == ["p", "q"]
    assert value_at(instances[-2].query.precondition, instances[-2].query, t=count - 1)


def test_an_error_in_the_last_instance_is_found():
    (error,) = errors("property p(x: real[299]) for i in range(300): { true } { x[i] > 0 }")
    assert "(with i = 299)" in error.message


def test_scope_is_lexical():
    assert is_true("plus(1) == 3 and k == 9", "const k = 2 def plus(t) = t + k", k=9)
    assert is_true("early(-1) == 1 and abs(-1) == 7", "def early(t) = abs(t) def abs(t) = 7")
    assert is_true("norm_1([1, -1]) == 2 and margin == 3", "const sum = 0 const margin = 3 import classification")


def test_imports_are_transitive_and_leave_properties_behind(folder):
    (folder / "lib").mkdir()
    (folder / "lib/a.nesal").write_text('import classification network f = "../net.onnx" property a(): {true} {false}')
    (folder / "lib/b.nesal").write_text('import "a.nesal" const c = 2')
    text = 'import "lib/b.nesal" import "lib/../lib/a.nesal" property p(x): { true } y <- f(x) { margin(y, c) >= 0 }'
    compilation = compiled(text, folder)
    assert [each.property for each in compilation.instances] == ["p"]
    assert {path.name for path in compilation.dependencies} == {"main.nesal", "a.nesal", "b.nesal", "net.onnx"}
    assert compilation.names == {"f", "c"}


def test_an_imported_file_does_not_see_its_importer(tmp_path):
    (tmp_path / "a.nesal").write_text("const b = a")
    (error,) = errors('const a = 1 import "a.nesal"', tmp_path)
    assert error.span.file.endswith("a.nesal")


def test_options_replace_declarations(folder):
    np.save(folder / "other.npy", [7])
    text = """const a = 1 const b = 2 const c = 3 data d = "no.npz"["x"] data e = "no.npy" network f = "no.onnx"
    property p() for i in range(5): { true } { [b, c, d[0], e[0], i] == [11, 0.5, 7, 8, 9] }
    property q(): { true } { false }"""
    compilation = compiled(
        text,
        defines={"b": "a + 10", "d": str(folder / "other.npy"), "absent": "1"},
        pinned={"c": Fraction(1, 2), "i": Fraction(9)},
        arrays={"e": np.array([8])},
        models={"f": (folder / "net.onnx").read_bytes()},
        only="p",
    )
    assert [each.query.goal for each in compilation.instances] == [TRUE]
    assert (compilation.properties, compilation.variables) == (("p", "q"), {"p": ("i",), "q": ()})
    assert compilation.sources["q"] == "property q(): { true } { false }"


@pytest.mark.parametrize("value", ["1 +", "", "1 const z = 2", "nothing"])
def test_a_faulty_define_is_an_error(value):
    assert errors("const a = 1", defines={"a": value})[0].span.file == "-D"


def test_changed_data_is_read_again(tmp_path):
    for rows in ("1\n", "1\n2\n"):
        (tmp_path / "d.csv").write_text(rows)
        family = compiled('data d = "d.csv" property p() for row in d: { true } { true }', tmp_path)
        assert len(family.instances) == rows.count("\n")


def test_an_empty_quantifier_gets_a_warning():
    (warning,) = compiled("property p(t: real): { true } { all(t > i for i in range(3) if i > 5) }").warnings
    assert "always true" in warning.message
    assert not compiled("const c = all(all(j < i for j in range(i)) for i in range(3))").warnings
