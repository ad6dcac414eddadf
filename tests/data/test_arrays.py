import gzip
import io
import random
from fractions import Fraction

import numpy as np
import pytest

from nesalc import limits
from nesalc.data.arrays import load_array, load_numeric
from nesalc.data.tables import read_rows
from nesalc.diagnostics import InputError

TABLE = [Fraction(1, 10), 2, Fraction(-7, 2), 400]


def saved(tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def npy(array, save=np.save, **named):
    stream = io.BytesIO()
    save(stream, array, **named)
    return stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "0.1,2\n-3.5,4e2",
        "\ufeffa,b\r\n0.1,2\r\n-3.5,400\r\n",
        "Run 3; scaled, by day\n\na,b\n\n0.1, 2\n,\n-3.5 ,400\n\n",
        '"a","b"\n"0.1","2"\n"-3.5","+400"\n',
        "a\tb\n0.1\t2\n-3.5\t400\n",
        "a\tb\n0,1\t2\n−3,5\t400\n\t\n",
        "sep=;\nTitle;\na;b\n0,1;2\n-3,5;400\n;\n",
        '"0,1",2\n"-3,5",400\n',
        "0.1,2,,\n-3.5,400,,\n",
        "0.1,\t2\n-3.5,\t400\n",
    ],
)
def test_everyday_tables_read_as_the_clean_one(tmp_path, text):
    path = saved(tmp_path, "Données 1.CSV", text)
    values, warnings = load_array(path)
    assert (values.shape, values.fractions(), warnings) == ((2, 2), TABLE, [])
    assert load_numeric(path).tolist() == [[0.1, 2], [-3.5, 400]]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("a,b\n1,\n2,\n", "row 2, column 2"),
        *((f"a\n{cell}\n2\n", "row 2, column 1") for cell in ("n/a", "#DIV/0!", "１")),
    ],
)
def test_damage_at_an_edge_is_not_skipped(tmp_path, text, place):
    with pytest.raises(InputError, match=place):
        load_array(saved(tmp_path, "t.csv", text))


def test_rows_keep_their_line_numbers(tmp_path):
    assert read_rows(saved(tmp_path, "t.csv", '\n"a\nb";c\n\nd;"e,f"\n')) == [(2, ["a\nb", "c"]), (5, ["d", "e,f"])]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [("0,1,2\n5,6,7\n", "first row"), (",a\n0,5.5\n1,6\n", "first column"), ("x\n0,5\n1,25\n", "two columns")],
)
def test_doubtful_tables_get_a_warning(tmp_path, text, doubt):
    values, (warning,) = load_array(saved(tmp_path, "t.csv", text))
    assert values.shape[0] == 2
    assert doubt in warning.message


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "f2", ">f4", "f8", "g"])
def test_any_numeric_type_and_order(tmp_path, dtype):
    array = np.asfortranarray([[1, 0, 1], [0, 0, 1]], dtype)
    assert load_array(saved(tmp_path, "a.NPY", npy(array)))[0].fractions() == [1, 0, 1, 0, 0, 1]


def test_large_integers_stay_exact(tmp_path):
    assert load_array(saved(tmp_path, "a.npy.gz", gzip.compress(npy([2**63 - 1]))))[0].item() == 2**63 - 1


def test_archives(tmp_path, monkeypatch):
    path = saved(tmp_path, "a.npz", npy(np.zeros(999), np.savez_compressed, labels=[3]))
    assert load_numeric(path, "labels").tolist() == [3]
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 4000)
    for key, cause in [(None, "which of its arrays"), ("label", "did you mean `labels`"), ("arr_0", "limit")]:
        with pytest.raises(InputError, match=cause):
            load_array(path, key)


BAD_FILES = [
    ("t.csv", "a,b\n1,2\n,4\n", "row 3, column 1 is empty"),
    ("t.csv", "1,2\n3\n", "row 2, column 2 is empty"),
    ("t.csv", "1,2\n3,four\n", "row 2, column 2 holds `four`"),
    ("t.csv", "nan,nan\n3,4\n", "row 1, column 1 holds `nan`"),
    ("t.csv", "5%,6%\n3,4\n", "row 1, column 1 holds `5%`"),
    ("t.csv", "1 2\n3 4\n", "separate the columns"),
    ("t.csv", '"1,234",5\n', "decimals or thousands"),
    ("t.csv", "1,5;2.5\n", "decimal point"),
    ("t.csv", "1e99999999\n", "limit"),
    ("t.csv", "a,b\n", "no numbers"),
    ("t.xlsx", "PK", "not a known kind"),
    ("a.npy", "", "empty"),
    ("a.npy", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ("a.npy", npy(np.ones(9))[:-8], "damaged"),
    ("a.npy", npy(np.array([{}])), "Python objects"),
    ("a.npy", npy([1j]), "complex"),
    ("a.npy", npy([[0, np.inf]]), r"\[0, 1\] is inf"),
    ("a.npy", npy(np.ones((0, 3))), "empty"),
    ("a.npy", npy([1]).replace(b"(1,), }" + b" " * 11, b"(999999999999,), }"), "limit"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[cause for _, _, cause in BAD_FILES])
def test_bad_files_name_their_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load_array(saved(tmp_path, name, content))


@pytest.mark.filterwarnings("ignore")
def test_damage_is_refused_or_harmless(tmp_path):
    rng, refused = random.Random(0), 0
    for original in (npy([1.0, 2.0]), npy([1.0, 2.0], np.savez_compressed)) * 200:
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            assert load_array(saved(tmp_path, "a.npz", bytes(content)))[0].size <= 2
        except InputError:
            refused += 1
    assert refused > 100
