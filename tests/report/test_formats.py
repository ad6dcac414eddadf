import io
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from nesalc.driver.report import Report
from nesalc.driver.result import Counterexample, Result
from nesalc.ir.exact import Exact
from nesalc.outcome import Abstraction, Outcome, Progress, Verdict
from nesalc.report.folder import render_npz
from nesalc.report.json import render_json
from nesalc.report.junit import render_junit
from nesalc.report.pictures import as_image
from nesalc.report.wording import details
from tests.support.commands import Run, nesalc
from tests.support.programs import FAMILY, instances_of, write_program

PICTURED = """const ramp = reshape(range(36), [6, 6]) / 36
property dark(x: real[6, 6], file: real[3]) for r in [0.01, 0.5]:
  { norm_inf(x - ramp) <= r and 0 <= file <= 1 }  # <script>alert(1)</script>
  { x[0, 0] < 0.25 }
property empty(t: real): { 1 < t < 0 } { t < 0 }
"""


def test_junit(tmp_path):
    good, bad = write_program(tmp_path, FAMILY, "a<&é\x01.nesal"), write_program(tmp_path, "const a = <", "b.nesal")
    root = ElementTree.fromstring(nesalc("check", good, bad, "--format", "junit").out)
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["10", "3", "1"]
    assert root[0].get("name").endswith("a<&é?.nesal")
    assert root[0][3].get("name") == "bounded[side = 0.5, top = 0.3]"
    assert "y[0] <= top" in root[0][3].find("failure").text


def test_an_unknown_tells_how_far_it_got():
    (instance,) = instances_of("property p(t: real): { true } { t < 1 }")
    outcome = Outcome(Verdict.UNKNOWN, "native", None, "no time", Progress(0.5, 0.99999), Abstraction(90, 9, 2))
    report = Report((Result.of(instance, outcome),))
    assert details(report.results[0]) == [
        "no time",
        "99.9% of the search space is proved; no input breaks it by more than 0.5",
        "cegar: 9 of 90 ReLUs, 2 rounds",
    ]
    (fields,) = Run(0, render_json(report), "").json["results"]
    assert fields["progress"] == {"bound": 0.5, "proved": 0.99999}
    assert fields["cegar"] == {"neurons": 90, "abstract": 9, "rounds": 2}
    assert ElementTree.fromstring(render_junit(report)).get("errors") == "1"


def test_the_out_folder(tmp_path):
    out = tmp_path / "out"
    assert nesalc("check", write_program(tmp_path, PICTURED), "--out", out).status == 1
    saved = np.load(out / "p.dark.1.npz")
    assert saved["x"][0, 0] >= 0.25 and saved["file"].shape == (3,)
    centre = np.asarray(Image.open(out / "p.dark.1.centre_of_the_region_of_x.png"))
    assert (np.diff(centre.ravel().astype(int)) > 0).all()

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := (out / "report.html").read_text(encoding="utf-8"))
    assert "&lt;script&gt;" in page and not {"script", "link"} & {tag for tag, _ in tags}
    assert [attributes["src"][:14] for tag, attributes in tags if tag == "img"] == ["data:image/png"] * 2
    assert [attributes["class"] for tag, attributes in tags if tag == "article"] == ["violated", "vacuous"]
    assert [attributes["class"] for tag, attributes in tags if tag == "td" and attributes] == ["holds", "violated"]
    assert sum(tag == "rect" for tag, _ in tags) == 3


def test_counterexample_files_are_as_in_version_1():
    point = {"x": Exact.of([1, 3]) / Exact.of(3)}
    example = Counterexample({"x": point["x"].floats}, {"y": np.array([[2.0]])}, False, point)
    written, sample = np.load(io.BytesIO(render_npz(example))), np.load(Path(__file__).parent / "samples/v1.npz")
    assert {name: written[name].tolist() for name in written} == {name: sample[name].tolist() for name in sample}
    assert sample["x.exact"].tolist() == ["1/3", "1"]


@pytest.mark.parametrize(
    ("shape", "image"),
    [
        ((784,), (28, 28)),
        ((784, 1), (28, 28)),
        ((1, 8, 9), (8, 9)),
        ((3, 32, 32), (32, 32, 3)),
        ((32, 32, 3), (32, 32, 3)),
        ((3072,), (32, 32, 3)),
        ((), None),
        ((3,), None),
        ((9,), None),
        ((50,), None),
        ((5, 8, 8), None),
    ],
)
def test_what_counts_as_an_image(shape, image):
    assert getattr(as_image(np.zeros(shape)), "shape", None) == image
