import csv
import gzip
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import study
from svmstudy import InputError, load_scenario
from svmstudy.spec import limits

CLEAN = "size,weight,kind\n1.5,1200,cat\n-2.25,87,dog\n0.1,4031.5,dog\n7,12,cat\n3,87,dog\n"
VALUES = [[-2.25, 87, 1], [0.1, 4031.5, 1], [1.5, 1200, 0], [3, 87, 1], [7, 12, 0]]
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace(",", " ")
SVMLIGHT = "".join(f"{2 * y - 1} 1:{a} 2:{b}\n" for a, b, y in VALUES)
ARFF = """\
% Pets
@relation pets
@attribute size real
@attribute 'weight' numeric
@attribute kind {dog, cat}

@data
""" + "\n".join(ROWS)
LINEAR = {"kernel": "linear"}


def lines(*texts):
    return "\n".join(texts) + "\n"


def prefixed(name, cells):
    return lines(name + HEADER, *(f"{cell},{row}" for cell, row in zip(cells, ROWS, strict=True)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suffixed(name, cells):
    return lines(f"{HEADER},{name}", *map(",".join, zip(ROWS, cells, strict=True)))


def read(content, name="t.csv", **keys):
    """A key set to None is left out."""
    if isinstance(content, str | bytes):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        content = name
    keys = {"data": content, "response": "kind"} | keys
    table = {key: value for key, value in keys.items() if value is not None}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* left to test on")  # these tables are tiny
        return load_scenario(study(LINEAR, table, n=2)).tables[0]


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
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16", "name": "t.txt"}),
    "aligned": (SPACED.replace(" ", "   ").replace("\n7", "\n  7"), {"name": "t.data"}),
    "pipes": (CLEAN.replace(",", "|"), {"name": "t"}),
    "savetxt": ("# " + SPACED, {}),
    "savetxt, with commas": ("# " + CLEAN, {"features": ["size", "weight"]}),
    "savetxt, with a title": ("# some pets\n# " + SPACED, {}),
    "a column called #": (prefixed("#,", "12345").replace(",", " "), {"ignore": "#"}),
    "times": (suffixed("seen", ["2024-03-01 12:30"] * 5), {"ignore": "seen"}),
    "apostrophes": (prefixed("by,", ["'tis", "O'Neil", "a 'b' c", "x'", "'"]), {"ignore": "by"}),
    "other separators in cells": (prefixed("tags,", ["a|b;c"] * 5), {"ignore": "tags"}),
    "a long remark": (
        suffixed("by", ['"a, b\nc, d, e, f\ng, h, i, j"', *"abcd"]),
        {"ignore": "by"},
    ),
    "inches": (suffixed("by", ['5" tall', "a", '7" tall', "b", "c"]), {"ignore": "by"}),
    "svmlight": ("# pets\n" + SVMLIGHT, {"response": None}),
    "svmlight, with no suffix": (SVMLIGHT, {"response": None, "name": "a1a"}),
    "svmlight from 0": (
        SVMLIGHT.replace("1:", "0:").replace("2:", "1:"),
        {"response": None, "features": [0, 1], "name": "t.svm"},
    ),
    "arff": (ARFF, {"name": "t.arff"}),
    "arff, packed": (gzip.compress(ARFF.encode()), {"name": "t.ARFF.gz"}),
    "arff, by its key": (ARFF.replace(",cat", " , 'cat'"), {"format": "arff"}),
    "the rows of an arff": (
        ARFF,
        {"name": "t.arff", "skip_lines": 7, "header": False, "response": 3},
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
    "row numbers with a gap": (
        prefixed("X,", ["1", "2", "", "4", "5"]),
        {"missing": "drop"},
        '"X" looks',
    ),
    "idnum": (prefixed("idnum,", [70, 12, 99, 41, 55]), {}, '"idnum" looks like row numbers'),
    "row.names": (prefixed("row.names,", [70, 12, 99, 41, 55]), {}, '"row.names" looks like'),
    "patientid": (prefixed("patientid,", [70, 12, "NA", 41, 55]), {}, '"patientid" looks like'),
    "stray quotes": (
        suffixed("by", ["a", '"b', "c", 'd"', "e"]),
        {"ignore": "by"},
        "a quote on line 3 is not closed on that line, so that the rows down to line 5",
    ),
    "stray quotes in a category": (
        prefixed("g,", ['"a', '"b', *"aba"]),
        {"categorical": "g"},
        "line 2",
    ),
    "a name with a space": (
        SPACED.replace("size", "body size").replace("kind", "kind age"),
        {"features": "size"},
        "line 2 has 3 cells for 5 columns",
    ),
    "a gap between spaces": (
        lines("kind a b", "cat 1.5 2.5", "dog 3.5", "dog 0.5 1.5"),
        {"features": "a"},
        "line 3 has 2 cells for 3 columns",
    ),
    "spaces and decimal commas": (
        lines("a b c kind", *["1,5 2,5 3,5 cat", "2,5 2,5 3,5 dog"] * 2),
        {},
        'line 1 has fewer names than the rows have cells, if "," separates them',
    ),
    "svmlight with a response": (SVMLIGHT, {}, 'svmlight format, which takes no "response"'),
    "a table called svmlight": (CLEAN, {"name": "t.svm"}, 'say format = "csv"'),
    "a table called arff": (CLEAN, {"name": "t.arff"}, 'say format = "csv"'),
    "arff, undeclared": (ARFF.replace("12,cat", "12,cow"), {"format": "arff"}, "line 11 is not"),
    "arff, short": (ARFF.replace("12,cat", "12"), {"format": "arff"}, "line 11 is not ARFF"),
    "arff, long": (ARFF.replace("12,cat", "12,cat,3"), {"format": "arff"}, "line 11 has more"),
    "arff, missing": (ARFF.replace("12,", "?,"), {"format": "arff"}, "no value on line 11"),
    "arff, type": (ARFF.replace("real", "float"), {"format": "arff"}, "unknown attribute float"),
    "arff, string": (ARFF.replace("real", "string"), {"format": "arff"}, "no string attribute"),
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "levels", [["1.1", "1.10", "2"], ["038", "38", "100"], ["AA", "Aa", "aa"], ["a", "B", "c"]]
)
def test_categories_are_their_text_and_are_sorted_by_value_or_by_letters(levels):
    rows = read(prefixed("g,", [*levels, *levels[:2]]), categorical="g")
    assert rows.feature_names[:3] == tuple(f"g={level}" for level in levels)
    assert rows.x[:, :3].sum(axis=0).tolist() == [2, 2, 1]


@pytest.mark.parametrize("cells", [["a", "a", "A", "a", "b"], ["1", "1", "1.0", "1.0", "2"]])
def test_a_category_that_looks_like_a_slip_is_kept_with_a_warning(cells):
    with pytest.warns(UserWarning, match="on line 4.*taken as two categories"):
        assert read(prefixed("g,", cells), categorical="g").x.shape == (5, 5)


def test_a_number_in_a_frame_is_one_category_whatever_its_type():
    frame = pd.DataFrame({"g": pd.Series([1, 1.0, 2, 2.5], dtype=object), "kind": [0, 1] * 2})
    assert read(frame, categorical="g").feature_names == ("g=1", "g=2", "g=2.5")


def test_a_categorical_response_keeps_its_text():
    text = CLEAN.replace("cat", "1.1").replace("dog", "1.10")
    assert values(read(text, categorical="kind", positive="1.10")) == VALUES
    with pytest.warns(UserWarning, match='"1.1" on line 2, and "1.10" elsewhere'):
        assert read(text + "0,1,2\n0,2,2\n").class_names == ("1.1", "2")


def test_missing_values_says_which_cells_are_missing():
    text = prefixed("land,", ["NA", "DE", "NA", "DE", "DE"]) + "DE,4,NA,cat\n"
    keys = {"categorical": "land", "missing": "drop"}
    with pytest.warns(UserWarning, match=r'3 of 6.*missing_values = { "land" = \[\] }'):
        read(text, **keys)
    with pytest.warns(UserWarning, match="1 of 6"):
        namibia = read(text, missing_values={"land": []}, **keys)
    assert namibia.feature_names[:2] == ("land=DE", "land=NA")
    assert sorted(row[2:] for row in values(namibia)) == VALUES
    with pytest.raises(InputError, match='"weight" has "NA" on line 7, which is not a number'):
        read(text, missing_values=[], **keys)
    for more in ("4,-999,cat\n5,-999.0,cat\n", "4,-999.0,cat\n5,none,cat\n"):
        with pytest.warns(UserWarning, match="2 of 7"):
            assert (
                values(read(CLEAN + more, missing_values=[-999, "none"], missing="drop")) == VALUES
            )


def test_an_arff_file_gives_the_table_of_its_csv_file():
    towns = ["NA", "St. Gallen, Ost", "Zürich", "NA", "Zürich"]
    header = "@relation r\n@attribute town {NA, 'St. Gallen, Ost', Zürich}\n"
    header += ARFF[ARFF.index("@attribute") : ARFF.index(ROWS[0])]
    cells = [f"'{town}'" if " " in town else town for town in towns]
    rows = read(header + lines(*map(",".join, zip(cells, ROWS, strict=True))), "t.arff")
    text = prefixed("town,", [f'"{town}"' for town in towns])
    assert rows.digest == read(text, categorical="town", missing_values=[]).digest
    assert rows.feature_names[2] == "town=Zürich"


def test_svmlight_features_go_by_their_index_in_the_file():
    rows = read("1 0:5 2:7\n-1 1:6\n1 0:5\n", response=None, features=[2])
    assert (rows.feature_names, values(rows)) == (("2",), [[0, 0], [0, 1], [7, 1]])


def test_a_header_by_numpy_names_its_own_columns():
    y, flag = np.arange(12) % 2, np.arange(12) // 9
    np.savetxt("t.txt", np.c_[y, flag, np.linspace(0, 1, 12)], header="y flag a")
    rows = read(None, data="t.txt", response="y", features=["flag"])
    assert values(rows) == sorted(np.c_[flag, y].tolist())


@pytest.mark.parametrize("slip", [np.nan, 7, 9999], ids=["empty", "twice", "mistyped"])
def test_row_numbers_are_refused_despite_a_slip(slip):
    frame = pd.DataFrame({"X": np.arange(1.0, 201), "kind": np.arange(200) // 100})
    frame.loc[50, "X"] = slip
    with pytest.raises(InputError, match='"X" looks like row numbers'):
        read(frame.to_csv(index=False), missing="drop")


def test_a_first_column_of_distinct_whole_numbers_is_kept_with_a_warning():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"scn": rng.integers(10**6, size=50), "lipid": rng.integers(999, size=50)})
    frame["kind"] = np.arange(50) % 2
    with pytest.warns(UserWarning, match='"scn" may hold identifiers'):
        assert read(frame).feature_names == ("scn", "lipid")
    with pytest.warns(UserWarning, match='"scn" may hold identifiers'):
        assert read(frame, categorical="scn").x.shape == (50, 51)


def test_a_short_row_lacks_its_last_cells_with_a_warning():
    with pytest.warns(UserWarning, match="line 2 has 3 cells for 4 columns"):
        assert values(read(CLEAN.replace("kind", "kind,by")[:-1] + ",me", ignore="by")) == VALUES


NAMES = ["a", "sepal length", "weight, kg", "it's", "Größe", "# of legs"]
CELLS = st.integers(-99_999, 99_999).map(lambda cents: (cents + 0.25) / 100)


@st.composite
def saved_frames(draw):
    """A frame, and the options of `to_csv` to save it with."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=3, unique=True))
    row = st.lists(CELLS, min_size=len(names), max_size=len(names))
    frame = pd.DataFrame(draw(st.lists(row, min_size=4, max_size=12)), columns=names)
    kinds = np.resize(draw(st.sampled_from([["cat", "big dog"], [-1, 1]])), len(frame))
    frame.insert(draw(st.integers(0, len(names))), "kind", kinds)
    separator, decimal = draw(st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]))
    return frame, {
        "sep": separator,
        "decimal": decimal,
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])),
        "lineterminator": draw(st.sampled_from(["\n", "\r\n"])),
        "index": separator != " " and draw(st.booleans()),
    }


@settings(max_examples=60)
@given(saved_frames(), st.data())
def test_any_saved_frame_is_read_back_and_a_spoilt_cell_is_found(saved, data):
    frame, options = saved
    assert read(frame.to_csv(**options)).digest == read(frame).digest
    row = data.draw(st.integers(0, len(frame) - 1))
    column = data.draw(st.sampled_from([*frame.columns.drop("kind")]))
    spoilt = frame.astype({column: object})
    spoilt.loc[row, column] = data.draw(st.sampled_from(["NA", "few", "inf"]))
    with pytest.raises(InputError, match=rf'"{column}" has .* on line {row + 2}\b'):
        read(spoilt.to_csv(**options | {"decimal": "."}))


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
