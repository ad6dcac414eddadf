from pathlib import Path

import pytest

from nesalc.cli import main
from nesalc.syntax.formatter import format_source
from nesalc.syntax.resources import STANDARD_LIBRARY
from nesalc.syntax.source import Source

UNTIDY = """

#top
network f="m.onnx"to"h"   data d = "a.npz" [ "x" ]# trailing


const w=[
[1,- 2],
      # second row
[3 ,4]
]
# about p
property p( x:real [2,2],t : real )for i in[1,2],
j in range(3) :{t<-1 and-t>=x[ 0 , : : -1 ]
or ¬ (t≤1)} y<-f(x)and z←f(x)
        # a name
let m=max(y[k]-1 for k in range(2)if k!=i){m>0}const last=1
   # the end"""

TIDY = """#top
network f = "m.onnx" to "h"
data d = "a.npz"["x"]  # trailing

const w = [
  [1, -2],
  # second row
  [3, 4]
]

# about p
property p(x: real[2, 2], t: real) for i in [1, 2],
    j in range(3):
  { t < -1 and -t >= x[0, ::-1]
    or ¬(t ≤ 1) }
  y <- f(x) and z ← f(x)
  # a name
  let m = max(y[k] - 1 for k in range(2) if k != i)
  { m > 0 }

const last = 1
# the end
"""


@pytest.mark.parametrize("text", [UNTIDY, TIDY])
def test_layout(text):
    assert format_source(Source(text, Path("a.nesal"))) == TIDY


def test_the_standard_library_is_formatted():
    assert main(["fmt", "--check", *map(str, STANDARD_LIBRARY.glob("*.nesal"))]) == 0


def test_check_changes_nothing_and_fmt_keeps_line_ends(tmp_path):
    path = tmp_path / "a.nesal"
    path.write_bytes(b"const a=1\r\n")
    assert main(["fmt", "--check", str(path)]) == 1
    assert path.read_bytes() == b"const a=1\r\n"
    assert main(["fmt", str(path)]) == 0
    assert path.read_bytes() == b"const a = 1\r\n"
    assert main(["fmt", "--check", str(path)]) == 0


def test_a_faulty_file_is_left_alone_and_the_others_are_formatted(tmp_path, capsys):
    bad, good = tmp_path / "bad.nesal", tmp_path / "good.nesal"
    bad.write_text("const a=")
    good.write_text("const a=1")
    assert main(["fmt", str(bad), str(good)]) == 2
    assert (bad.read_text(), good.read_text()) == ("const a=", "const a = 1\n")
    assert "bad.nesal:1:9" in capsys.readouterr().err
