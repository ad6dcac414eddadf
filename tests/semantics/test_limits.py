import pytest

from tests.support.programs import errors


def chain(first, step, count):
    return first + "".join(step.format(this=i + 1, last=i) for i in range(count))


PAST_A_LIMIT = {
    "open brackets": "const a = " + "(" * 200_000,
    "brackets": "const a = " + "[" * 101 + "1" + "]" * 101,
    "signs": "const a = " + "-" * 5000 + "1",
    "indices": "const a = [1]" + "[:]" * 500,
    "implications": "const a = " + "true -> " * 300 + "true",
    "nested definitions": chain("def d0(t) = t", " def d{this}(t) = d{last}(t)", 150) + " const a = d150(1)",
    "nested lets": chain(
        "property p(t: real): { true } let a0 = t > 0", " let a{this} = a{last} and t > {this} or t < -{this}", 200
    )
    + " { a200 }",
    "doubling definitions": chain("def d0(t) = t", " def d{this}(t) = d{last}(t) + d{last}(t + 1)", 60),
    "loops": "const a = sum(i for i in range(2000) for j in range(2000))",
    "loops in a definition": "def s(k) = sum(i for i in range(2000)) const a = sum(s(j) for j in range(2000))",
    "a loop's body": "property p(t: real): { true } { all(t <= i + 1 for i in range(1900000)) }",
    "a loop's condition": "const a = sum(i for i in range(1900000) if i < 0)",
    "exponent": "const a = 1e999999999",
    "digits": "const a = " + "9" * 5000,
    "squares": chain("const a0 = 1e400", " const a{this} = a{last} * a{last}", 60),
    "squares of a tensor": chain("const a0 = [1e400]", " const a{this} = a{last} * a{last}", 60),
    "range": "const a = range(1e400)",
    "input": "property p(x: real[100000, 100000]): { true } { true }",
    "product": "const a = reshape(range(9000), [-1, 1]) @ reshape(range(9000), [1, -1])",
    "list": "const a = range(1e5) const b = [" + "a, " * 200 + "]",
    "instances": "property p() for a in range(1000), b in range(1000), c in range(1000): { true } { true }",
    "classes": "property p(a: real[9000], b: real[9000]): { true } { argmax(a) == argmax(b) }",
    "text": " " * 10_000_001,
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_short_refusal_names_the_limit(case):
    found = errors(PAST_A_LIMIT[case])
    assert len(found) <= 3 and all("limit" in error.message for error in found)
