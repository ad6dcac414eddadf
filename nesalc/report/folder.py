"""What `--out` writes: each counterexample with its pictures, the plots, and the report as HTML and JSON."""

import io
import re
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from nesalc.data.files import write_atomically
from nesalc.driver.report import Report
from nesalc.driver.result import Counterexample
from nesalc.driver.totals import totals
from nesalc.report import families, wording
from nesalc.report.html import render_html
from nesalc.report.json import render_json
from nesalc.report.pictures import pictures
from nesalc.report.plot import render_plot

FORMAT = 1


def write_folder(folder: Path, report: Report) -> Path:
    """Returns the path of the HTML report."""
    taken: Counter[str] = Counter()
    files: dict[int, str] = {}
    for family in wording.by_property(report.results):
        stem = f"{_plain(Path(family[0].file).stem)}.{_plain(family[0].property)}"
        taken[stem.casefold()] += 1
        stem += f"~{taken[stem.casefold()]}" if taken[stem.casefold()] > 1 else ""
        if plot := render_plot(totals(family, families.grouping(family, report.by))):
            write_atomically(folder / f"{stem}.svg", plot)
        for position, result in enumerate(family):
            for rank, example in enumerate(result.counterexamples, 1):
                name = (f"{stem}.{position}" if result.instance else stem) + (f"+{rank}" if rank > 1 else "")
                files[id(example)] = f"{name}.npz"
                write_atomically(folder / f"{name}.npz", render_npz(example))
                for caption, picture in pictures(example):
                    write_atomically(folder / f"{name}.{_plain(caption)}.png", picture)
    write_atomically(folder / "report.json", render_json(report))
    write_atomically(folder / "report.html", render_html(report, files).encode(errors="replace"))
    return folder / "report.html"


def render_npz(example: Counterexample) -> bytes:
    """Tensors go by their own names, and all else by names with a dot, which no program can use."""
    arrays = {**example.outputs, **example.inputs, "nesalc.version": FORMAT, "nesalc.replayed": example.replayed}
    arrays |= {f"{name}.exact": cells for name, cells in (example.exact or {}).items()}
    # Not `np.savez`, which takes a tensor named `file` for its own argument.
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, values in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, np.asarray(values), allow_pickle=False)
    return stream.getvalue()


def _plain(text: str) -> str:
    """Part of a file's name, short enough for any file system."""
    return re.sub(r"[^\w-]+", "_", text).encode()[:70].decode(errors="ignore")
