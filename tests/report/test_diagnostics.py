from nesalc.diagnostics import Diagnostic, Span
from nesalc.report.diagnostics import render
from nesalc.report.style import Paint


def test_the_place_the_line_and_the_advice():
    diagnostic = Diagnostic("unknown name `eps`", Span("a.nesal", 4, 9, 4, 12, "\t{ 幅 <= eps }"), "did you mean `ε`?")
    assert render(diagnostic).splitlines() == [
        "a.nesal:4:9: error: unknown name `eps`",
        "   4 |  { 幅 <= eps }",
        "     |          ^^^",
        "  help: did you mean `ε`?",
    ]
    assert "\x1b[31m" in render(diagnostic, Paint(True))


def test_without_a_line():
    assert render(Diagnostic("no such file", Span("a.onnx"))) == "a.onnx: error: no such file"
    assert render(Diagnostic("odd", severity="warning")) == "nesalc: warning: odd"


def test_a_long_line_is_cut_around_the_mark():
    _, line, marks = render(Diagnostic("no", Span("a", 1, 5001, 1, 5002, "." * 5000 + "X" + "." * 5000))).splitlines()
    assert len(line) < 130
    assert line.index("X") == marks.index("^")
