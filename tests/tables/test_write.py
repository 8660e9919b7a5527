import csv
from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance.errors import AskanceError
from askance.tables.table import open_table
from askance.tables.write import check_output, write_table

NAMES = ["out.csv", "out.tsv", "out[1].parquet", "out.jsonl"]
FRAME = pl.DataFrame({"card": ["007", None], "score": [-0.1, 1 / 3], "reasons": ['a, "b"\nc', "d"]})


@pytest.mark.parametrize("name", NAMES)
def test_what_is_written_reads_back(tmp_path, name):
    write_table(iter([FRAME.clear(), FRAME, FRAME]), tmp_path / name)
    [chunk] = open_table(tmp_path / name).chunks()
    for column in ("card", "reasons"):
        assert chunk.keys(column).to_list() == FRAME[column].to_list() * 2
    assert chunk.numbers("score").tolist() == [-0.1, 1 / 3] * 2
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_comes_out_as_itself_and_keeps_the_old_file(tmp_path, name):
    def frames():
        yield FRAME
        raise KeyError("mine")

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyError, match="mine"):
        write_table(frames(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_text_cannot_run_as_a_formula(tmp_path, dtype):
    formulas = ["=1+1", "+A1", "-A1", "-1+1", "-E5", "@SUM(A1)", " =1", "\t=1", "\r=1", "-1\n=2"]
    formulas += ["\0=1", "\uff1d1", "\u00a0+1", "-1.5*A1"]
    harmless = ["-12.50", "-1.234,5", "-$3", "-1e-5", "-", "a=b"]
    frame = pl.DataFrame({"=name": formulas + harmless}, {"=name": dtype})
    for frames in ([frame], frame.iter_slices(1)):
        write_table(frames, tmp_path / "out.csv")
        with (tmp_path / "out.csv").open(newline="") as file:
            written = [cell for [cell] in csv.reader(file)]
        assert written == ["'=name", *(f"'{cell}" for cell in formulas), *harmless]


CELLS = (
    st.none()
    | st.builds(
        lambda start, run, end: start + "7" * run + end,
        st.sampled_from(["", "a", '"', ",", "é", "\n"]),
        st.sampled_from([0, 1, 61, 62, 63, 64, 127, 200]),  # around the ends of vectors
        st.text('a",\t\r\n é', max_size=3),
    ).filter(lambda cell: cell[:1] not in ("\t", "\r"))
)


@given(st.lists(st.tuples(CELLS, CELLS, st.integers(0, 9), CELLS), max_size=6), st.booleans())
def test_text_is_quoted_as_polars_would(tmp_path_factory, rows, tabs):
    schema = {"a": pl.String, "b,": pl.String, "n": pl.Int64, "c": pl.String}
    frame = pl.DataFrame(rows, schema, orient="row")
    path = tmp_path_factory.getbasetemp() / ("quoted.tsv" if tabs else "quoted.csv")
    write_table([frame], path)
    assert path.read_bytes().decode() == frame.write_csv(separator="\t" if tabs else ",")


def test_a_formula_is_found_however_far_its_digits_run(tmp_path):
    digits = [f"-{'1' * count}" for count in range(1, 200)]
    frame = pl.DataFrame({"number": digits, "formula": [f"{cell}*A1" for cell in digits]})
    write_table([frame], tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == [f"{cell},'{cell}*A1" for cell in digits]


def test_text_that_was_blanked_is_not_written(tmp_path):
    cards = pl.Series("card", ["a secret of some length", "b"])
    frame = pl.DataFrame({"card": cards.set(cards != "b", None), "n": [1, 2]})
    write_table([frame], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "card,n\n,1\nb,2\n"


@pytest.mark.parametrize("name", NAMES)
def test_columns_of_any_type_can_be_written(tmp_path, name):
    cells = {"tags": [[1, 2]], "raw": [b"\xff"], "took": [timedelta(1)], "no": [None], "*": [1]}
    write_table([pl.DataFrame(cells)], tmp_path / name)
    table = open_table(tmp_path / name)
    assert (table.columns, table.rows, table.kind("tags")) == (list(cells), 1, "nested")


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(AskanceError, match=r"cannot write .*out.csv"):
        write_table([pl.DataFrame({"a": [1]})], tmp_path / "file" / "out.csv")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(AskanceError, match=r"out.xlsx has an unknown extension"):
        check_output(tmp_path / "out.xlsx")
