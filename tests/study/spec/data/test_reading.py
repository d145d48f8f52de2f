import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import study
from svmstudy import InputError, load_scenario
from svmstudy.spec import limits

CLEAN = "size,weight,kind\n1.5,1200,cat\n-2.25,87,dog\n0.1,4031.5,dog\n7,12,cat\n3,87,dog\n"
VALUES = [[-2.25, 87, 1], [0.1, 4031.5, 1], [1.5, 1200, 0], [3, 87, 1], [7, 12, 0]]
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LINEAR = {"kernel": "linear"}


def lines(*texts):
    return "\n".join(texts) + "\n"


def prefixed(name, cells):
    return lines(name + HEADER, *(f"{cell},{row}" for cell, row in zip(cells, ROWS, strict=True)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, name="t.csv", **keys):
    """A key set to None is left out."""
    if isinstance(content, str | bytes):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        content = name
    keys = {"data": content, "response": "kind"} | keys
    given = {key: value for key, value in keys.items() if value is not None}
    return load_scenario(study(LINEAR, given, n=2)).tables[0]


def values(rows):
    return sorted(np.column_stack([rows.x, rows.labels]).tolist())


SAME = {
    "clean": (CLEAN, {}),
    "excel": ("\ufeff" + GERMAN.replace("\n", "\r\n") + ";;\r\n;;\r\n", {}),
    "thousands": (GERMAN.replace("4031", "4.031").replace("1200", "1.200"), {}),
    "quoted thousands": (CLEAN.replace("1200", '"1,200"'), {"decimal": "."}),
    "write.csv": (prefixed('"",', ['"1"', '"2"', '"7"', '"4"', '"5"']), {}),
    "write.table": (prefixed("", ['"a b"', *"cdef"]).replace(",", " "), {}),
    "pandas, twice": (prefixed(",Unnamed: 0,", [f"{i},{i}" for i in range(5)]), {}),
    "title": (lines("Pets, by kind", "sep=,", ",,", "", HEADER, *ROWS), {}),
    "wide title": (lines("kind,of,pet", HEADER, *ROWS), {"skip_lines": 1}),
    "empty rows": (lines(HEADER, "", ROWS[0], ",,", "   ", *ROWS[1:], ""), {}),
    "spaces": (CLEAN.replace(",", " , ").replace("kind", "Kind\xa0"), {}),
    "tabs": (CLEAN.replace(",", "\t").replace("\n", "\t\r"), {}),
    "sorted": (lines(HEADER, *sorted(ROWS)), {}),
    "spelled": (CLEAN.replace("-2.25", "−225e-2").replace("\n7,", "\n+7.00,"), {}),
    "numbered classes": (
        CLEAN.replace("cat", "9").replace("dog", "10", 1).replace("dog", "10.0"),
        {},
    ),
    "positive": (CLEAN.replace("cat", "TRUE").replace("dog", "FALSE"), {"positive": False}),
    "no header": (lines(*ROWS), {"header": False, "response": 3}),
    "ignored": (prefixed("id,", "12345"), {"ignore": "id"}),
    "listed": (prefixed("note,", "abcde"), {"features": ["size", "weight"]}),
    "cp1252": (CLEAN.replace("size", "Größe").encode("cp1252"), {"encoding": "cp1252"}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "t.csv.gz"}),
    "svmlight": (
        lines("# pets", *(f"{2 * y - 1} 1:{a} 2:{b}" for a, b, y in VALUES)),
        {"response": None},
    ),
    "frame": (pd.DataFrame(VALUES, [*"vwxyz"], ["a", "b", "kind"]).convert_dtypes(), {}),
    "array": (np.array(VALUES), {"response": 3}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("content", "keys"), SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_table(content, keys):
    rows = read(content, **keys)
    assert values(rows) == VALUES
    assert rows.digest.startswith("de313b961a97e01b")  # stores and seeds depend on it


REFUSED = {
    "row numbers": (prefixed("X,", "12345"), {}, 'ignore = ["X"]'),
    "shuffled row numbers": (prefixed("case,", "31524"), {}, '"case" looks like row numbers'),
    "filtered row numbers": (prefixed("case,", "13489"), {}, '"case" looks like row numbers'),
    "identifiers": (prefixed("PetId,", "73731"), {}, '"PetId" looks like row numbers'),
    "missing": (CLEAN.replace("12,", "NA,"), {}, '"weight" has no value on line 5'),
    "no label": (CLEAN.replace("12,cat", "12,"), {}, 'missing = "drop"'),
    "after a cell of two lines": (
        prefixed("note,", ['"a\nb"', *"cdef"]).replace("12,", ","),
        {"ignore": "note"},
        "line 6",
    ),
    "text": ("\n\n" + CLEAN.replace("12,", "few,"), {}, '"weight" has "few" on line 7'),
    "infinite": (CLEAN.replace("12,", "Inf,"), {}, "line 5, which is not finite"),
    "unclear comma": (CLEAN.replace("1200", '"1,200"'), {}, 'decimal = "."'),
    "unclear point": ("a;kind\n1.200;cat\n87;dog\n", {}, "line 2 has 1.200"),
    "mixed marks": (GERMAN.replace("1200", "1.200"), {}, '"1.200" on line 2'),
    "bare decimal commas": ("a,kind\n4,5,cat\n2,25,dog\n9,1,cat\n", {}, "line 2 has more cells"),
    "a long line late": (CLEAN + lines(*ROWS) * 30 + "1,2,cat,4\n", {}, "line 157 has more cells"),
    "open quote": (CLEAN.replace("12,cat", '12,"cat'), {}, "quote on line 5"),
    "no header": (lines(*ROWS), {"response": "cat"}, "header = false"),
    "total": (CLEAN + "9,5417,Total\n", {}, '"Total" on line 7 alone'),
    "case": (CLEAN.replace("dog", "Dog", 1), {}, '"Dog" on line 3, and "dog"'),
    "one class": (CLEAN.replace("dog", "cat"), {}, "has 1: cat"),
    "response": (CLEAN, {"response": "knd"}, 'Did you mean "kind"'),
    "no response": (CLEAN, {"response": None}, "from: size, weight, kind"),
    "leak": (CLEAN, {"features": ["size", "kind"]}, "is the response"),
    "twins": (CLEAN.replace("size", "kind"), {}, 'two columns are called "kind"'),
    "positive": (CLEAN, {"positive": "dogs"}, 'Did you mean "dog"'),
    "encoding": (CLEAN.encode("utf-16"), {}, '"encoding"'),
    "workbook": (b"PK", {"name": "t.xlsx"}, "Save it as CSV"),
    "svmlight": ("1 1:2\n\n-1 1:3\n1 2:1 1:4\n", {"response": None}, "line 4 is not in"),
    "wide svmlight": ("1 1:2\n-1 900000000:3\n", {"response": None}, "past the limit"),
    "empty": ("", {}, "no rows"),
    "no file": (CLEAN, {"data": "tt.csv"}, 'Did you mean "t.csv"'),
    "key": (CLEAN, {"seperator": ";"}, 'Did you mean "separator"'),
    "value": (CLEAN, {"missing": "omit"}, 'one of "refuse", "drop"'),
    "dates": (
        pd.DataFrame({"day": pd.date_range("2020-01-01", periods=4), "kind": [0, 1] * 2}),
        {},
        '"day" has "2020-01-01 00:00:00" on the row with the index 0',
    ),
}


@pytest.mark.parametrize(("content", "keys", "words"), REFUSED.values(), ids=REFUSED)
def test_what_is_unclear_is_refused_with_its_place_and_the_way_out(content, keys, words):
    with pytest.raises(InputError, match=re.escape(words)):
        read(content, **keys)


def test_rows_are_left_out_only_on_request_and_with_their_count():
    with pytest.warns(UserWarning, match=r"left out \(1 of 6\)"):
        assert values(read(CLEAN + "4,?,cat\n", missing="drop")) == VALUES
    more = CLEAN + "4,4,bird\n4,5,bird\n"
    assert read(more.replace("bird", "wolf"), positive=["dog", "wolf"]).labels.sum() == 5
    with pytest.warns(UserWarning, match=r"rows of bird are left out \(2 of 7\)"):
        assert values(read(more, positive="dog", negative="cat")) == VALUES
    with pytest.raises(InputError, match='list both "positive" and "negative"'):
        read(more, positive="dog")


def test_a_category_becomes_a_column_for_each_value_and_row_numbers_can_be_kept():
    rows = read(prefixed("sex,", "fmmff"), categorical="sex")
    assert rows.feature_names == ("sex=f", "sex=m", "size", "weight")
    assert [row[:3] for row in values(rows)[:3]] == [[0, 1, -2.25], [0, 1, 0.1], [1, 0, 1.5]]
    assert read(prefixed("id,", "12345"), features="all").feature_names[0] == "id"


def test_a_frame_and_its_file_agree_to_the_last_bit():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)) ** 9).add_prefix("v")
    frame["kind"] = frame["v0"] > 0
    assert read(frame.to_csv()).digest == read(frame).digest
    assert read(frame.to_csv(sep=";", decimal=",")).digest == read(frame).digest


@pytest.mark.parametrize("limit", ["TABLE_VALUES", "TABLE_BYTES"])
def test_a_table_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 14)
    with pytest.raises(InputError, match=r"14 (values|bytes)"):
        read(CLEAN)


def test_data_stays_a_parameter_of_an_own_distribution():
    def own(x, data):
        return np.full(len(x), data)

    source = load_scenario(study(None, {"p": own, "data": 0.25})).groups[0].distribution.source(0)
    assert source.least_risk == pytest.approx(0.25)
