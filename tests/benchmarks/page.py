"""Tables in a Markdown page, each between `<!-- table: NAME -->` and `<!-- end -->`, and the cactus plot."""

import re
from dataclasses import dataclass

from nesalc.data.files import write_atomically


@dataclass(frozen=True)
class Table:
    keys: list  # The first columns, which say what a row measures.
    columns: list
    rows: list

    def render(self, earlier=()):
        """Earlier rows stay, in their places, unless they were measured again."""
        header = [*self.keys, *self.columns]
        rows = {tuple(row[: len(self.keys)]): row for row in [*earlier, *self.rows] if len(row) == len(header)}
        rule = ["---"] * len(self.keys) + ["---:"] * len(self.columns)
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows.values()])


def rewrite(path, name, table):
    """A page without this table gets it at its end."""
    opening, closing = f"<!-- table: {name} -->\n", "<!-- end -->"
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    if opening not in text:
        text += f"\n{opening}{closing}\n"
    before, rest = text.split(opening, 1)
    old, after = rest.split(closing, 1)
    earlier = [line.split(" | ") for line in re.findall(r"^\| (.*) \|$", old, re.MULTILINE)][2:]
    write_atomically(path, before + opening + table.render(earlier) + closing + after)


def draw_cactus(path, scores, timeout):
    """A panel for each suite. `scores` has a dictionary of each tool's score for each."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(4.5 * len(scores), 3.4), layout="constrained")
    for axes, by_tool in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        for (tool, score), marker in zip(by_tool.items(), "os^", strict=False):
            seconds = sorted(result["seconds"] for result in score.solved)
            axes.plot(range(1, len(seconds) + 1), seconds, marker=marker, markersize=4, label=tool)
        axes.set(title=score.suite.name.replace("`", ""), xlabel="Instances solved", ylabel="Seconds for each")
        axes.set(xlim=(0.5, len(score.results) + 0.5), yscale="log", ylim=(0.03, 1.2 * timeout))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
