from fractions import Fraction

import pytest

from nesalc.analysis.evaluate import evaluate_exactly
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Exact
from nesalc.networks import load_network
from nesalc.networks.nnet import parse_nnet
from tests.support.mutations import mutations

TEXT = """// Two inputs, two ReLUs, one output
2,2,1,2,
2,2,1,
0,
-1.0,-1.0,
1.0,1.0,
0.5,0.5,0.0,
2.0,2.0,3.0,
0.1,2.0e-1,
-1,1,
0.3,
-5,
1.0,7.0,
-0.7,
"""


def load(tmp_path, text):
    (path := tmp_path / "net.NNet").write_bytes(text.encode())
    return load_network(path)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace(",\n", "\n\n").replace(",", ", "),
        TEXT.replace(",", "\t"),
        TEXT.rstrip() + "\n,,,\n",
    ],
)
def test_decimal_weights_are_exact_and_normalisation_is_not_applied(tmp_path, text):
    network = load(tmp_path, text)
    output, values = network.outputs["output"].node, {network.inputs[0]: Exact.of([1, 1])}
    evaluate_exactly([output], values)
    assert values[output].fractions() == [Fraction(-1, 10)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-1,1,", "-1,", ":10:1: expected 2 numbers for a row of weights of layer 1, but found 1"),
        ("0.3,", "nan,", ":11:1: .*`nan` is not a finite number"),
        ("0.3,", "1e999999,", ":11:1: .*not a finite number"),
        ("0.3,", "1e399,", ":11:1: .*not a finite number"),
        ("-0.7,\n", "", "ends before a bias of layer 2"),
        ("-0.7,\n", "-0.7,\n1,\n", ":15:1: there are more lines"),
        ("2,2,1,\n", "2,0,1,\n", ":3:1: .*positive whole numbers"),
        (TEXT, "", "ends before the counts"),
        (TEXT, "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_faults(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, TEXT.replace(old, new))


def test_damaged_text_is_read_or_refused():
    fragments, refused = ["1e400", "1e-400", "9" * 40, "inf", "٣", "//", "\0", ";", "1_0", "-", "."], 0
    for text in mutations(TEXT, fragments, 1500):
        try:
            parse_nnet("net.nnet", text)
        except InputError:
            refused += 1
    assert 0 < refused < 1500
