"""CSV files as people save them."""

import pytest

from opkiln.errors import InputError
from opkiln.export.openvino.preprocess.cells import Column
from opkiln.export.openvino.rows.given import BATCH_ROWS, read_csv

COLUMNS = [Column("age", "float32"), Column("home_town", "string", blank="")]
CLEAN = "age,home_town\n41.5,Tromsø\n7,\n"
CELLS = {"age": [[41.5], [7.0]], "home_town": [["Tromsø"], [""]]}


def read(tmp_path, content, columns=COLUMNS, vocabulary=()):
    path = tmp_path / "rows.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_csv(path, columns, vocabulary))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.rstrip(),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Survey of 2020\n\n" + CLEAN,
        "Age,Home Town\n\n41.5,Tromsø\n,\n7,\n  \n",
        '"home_town", "id", "age",\n"Tromsø", 1, "41.5",\n"", 2, "7",\n',
        "age,home_town\n41.5,Tromsø\nage,home_town\n7,\n",
    ],
)
def test_every_spelling_gives_the_same_cells(tmp_path, content):
    assert [rows.cells for rows in read(tmp_path, content)] == [CELLS]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "the file is empty"),
        ("41.5,Tromsø\n", 1, "no header row"),
        ("age,town\n1,x\n", 1, 'lacks "home_town"'),
        ("age,age,home_town\n1,2,x\n", 1, '"age" twice'),
        ("Age,AGE,home_town\n1,2,x\n", 1, 'both "Age" and "AGE"'),
        (CLEAN + "\n,Oslo\n", 5, '"age": is empty'),
        (CLEAN + "n/a,Oslo\n", 4, "'n/a' is not a number"),
        (CLEAN + "nan,Oslo\n", 4, "not a finite"),
        (CLEAN + '"1,234",Oslo\n', 4, "'1,234' is not a number"),
        (CLEAN + "1,5,Oslo\n", 4, "3 cells, and the header 2"),
        (CLEAN + "1\n", 4, "1 cells"),
        (CLEAN + '1,"Oslo\n2,Bergen\n', 4, "not valid CSV"),
        (CLEAN.encode("latin-1"), 2, "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, line, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(tmp_path, content)
    assert caught.value.where.endswith(f"rows.csv:{line}")


def test_spaces_stay_where_the_vocabulary_has_them(tmp_path):
    (rows,) = read(tmp_path, "age, home_town\n1, Oslo\n2, Bergen\n", vocabulary=[" Oslo", "Bergen"])
    assert rows.cells["home_town"] == [[" Oslo"], ["Bergen"]]


def test_a_long_file_comes_in_batches_that_keep_their_lines(tmp_path):
    first, second = read(tmp_path, "age,home_town\n" + "1,x\n" * (BATCH_ROWS + 1))
    assert (len(first.lines), second.lines) == (BATCH_ROWS, [BATCH_ROWS + 2])
