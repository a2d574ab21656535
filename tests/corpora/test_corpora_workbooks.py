import datetime
import re
import time
import zipfile

import openpyxl
import pytest
from corpora_kit import load, reader, save

from affectflow.pipeline.errors import CorpusError

HEADER = ["text", "emotion"]


def part(name):
    return [HEADER, [f"{name} 1", "joy"], [f"{name} 2", "sad"]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def read(book, **options):
    book.save(save("", "utterances.xlsx"))
    return reader("own", **options).read()


def test_every_sheet_with_the_tables_columns_is_read():
    other_order = [["Coded in May"], ["Emotion", "Notes", "Text"], ["sad", "hm", "b 1"]]
    corpus = read(workbook(cover=[["Read me"]], a=part("a"), empty=[], b=other_order, c=part("c")))
    assert [row.text for row in corpus.utterances] == ["a 1", "a 2", "b 1", "c 1", "c 2"]
    assert corpus.utterances[2].labels == {"emotion": ("sad",)}
    assert {row.split for row in corpus.utterances} == {""}
    assert re.search(r"3 sheets.*\(a, b, c\)", *corpus.caveats)


def test_each_sheet_stays_together_unless_something_else_groups_the_rows():
    read(workbook(**{f"call{n}": part(f"call {n}") for n in range(10)}))
    rows = load("own").utterances
    assert len({(row.text[:-2], row.group, row.split) for row in rows}) == 10
    assert len({row.group for row in rows}) == 10
    for column in ("dialogue", "speaker", "participant"):
        book = workbook(**{x: [[*HEADER, column], [x, "joy", x]] for x in "abc"})
        assert not any(row.group for row in read(book).utterances)
    book = workbook(train=part("a"), dev=part("b"), test=part("c"))
    assert not any(row.group for row in read(book).utterances)


def test_two_sheets_are_named_and_too_few_to_be_groups():
    corpus = read(workbook(raw=part("a"), clean=part("b")))
    assert re.search(r"\(raw, clean\).*copy.*too few", " ".join(corpus.caveats))
    assert not any(row.group for row in corpus.utterances)


def test_one_word_of_a_sheets_name_gives_no_split():
    book = workbook(**{"Pre-training": part("a"), "Follow-up test": part("b")})
    assert {row.split for row in read(book).utterances} == {""}
    book = workbook(**{"Training data": part("a"), "test-split": part("b")})
    assert [row.split for row in read(book).utterances[::2]] == ["train", "test"]


@pytest.mark.parametrize("options", [{}, {"labels": {"emotion": ["joy", "sad"]}}])
def test_a_label_that_is_not_available_is_none(options):
    corpus = read(workbook(a=[*part("a"), ["context", "#N/A"]]), **options)
    assert corpus.utterances[2].labels == {}
    assert re.search("read as no label.*row 4, '#N/A'", *corpus.caveats)


def test_sheets_named_after_splits_give_them():
    book = workbook(Train=part("a"), val_set=part("b"), test=part("c"))
    assert [row.split for row in read(book).utterances[::2]] == ["train", "dev", "test"]
    book.worksheets[1].title = "more"
    with pytest.raises(CorpusError, match=r"Only some sheets.*Train, more, test"):
        read(book)


def test_a_sheet_that_is_left_out_is_named_until_the_sheets_are_chosen():
    book = workbook(a=part("a"), old=part("b"), codes=[["emotion", "meaning"], ["joy", "glad"]])
    book["old"].sheet_state = "hidden"
    corpus = read(book)
    assert len(corpus.utterances) == 2
    assert re.search("`old`.*is hidden.*`codes`.*not read", " ".join(corpus.caveats))
    corpus = read(book, sheets=["old", "a"])
    assert len(corpus.utterances) == 4
    assert "(old, a)" in corpus.caveats[0]
    assert "not read" not in " ".join(corpus.caveats)
    with pytest.raises(CorpusError, match=r"no sheet `z`.*a, old, codes"):
        read(book, sheets=["z"])


def test_sheets_with_nearly_the_same_columns_are_refused_until_chosen():
    book = workbook(a=part("a"), b=[[*HEADER, "speaker"], ["hi", "joy", "Ann"]])
    with pytest.raises(CorpusError, match=r"`b` and `a`.*`speaker`.*`sheets`"):
        read(book)
    assert [row.speaker for row in read(book, sheets=["a", "b"]).utterances] == ["", "", "Ann"]


def test_a_sheet_for_each_rater_is_refused():
    with pytest.raises(CorpusError, match=r"row 2 of the sheet `Bo`.*column `rater`"):
        read(workbook(Ann=part("a"), Bo=part("a")))


def test_hidden_rows_and_dialogues_that_cross_sheets_get_caveats():
    header = [*HEADER, "dialogue"]
    book = workbook(a=[header, ["hi", "joy", 1]], b=[header, ["bye", "sad", 1]])
    book["a"].row_dimensions[2].hidden = True
    hidden, _, joined = read(book).caveats
    assert "1 hidden or filtered row" in hidden
    assert "began on an earlier sheet" in joined


@pytest.mark.parametrize(
    ("address", "value", "shown_as", "message"),
    [
        ("A3", '=UPPER("a")', "General", "formula whose value is not stored.*A3"),
        ("B3", "#REF!", "General", "an error in place of a value.*B3 of the sheet `a`"),
        ("A3", "#N/A", "General", "an error in place of a value.*A3"),
        ("C2", datetime.time(1, 30), "h:mm", "hours and minutes.*C2.*0:01:30"),
        ("C2", datetime.timedelta(hours=25.5), "[h]:mm:ss", "hours and minutes.*C2"),
        ("C2", datetime.timedelta(minutes=90), "[h]:mm", "hours and minutes.*C2"),
    ],
)
def test_cells_that_cannot_be_trusted_are_named_if_they_are_read(address, value, shown_as, message):
    book = workbook(a=part("a"))
    sheet = book["a"]
    sheet["C1"], sheet["D1"], sheet["D2"] = "start", "notes", value
    sheet["D2"].number_format = shown_as
    assert len(read(book).utterances) == 2
    sheet[address], sheet[address].number_format = value, shown_as
    with pytest.raises(CorpusError, match=message):
        read(book)


def test_the_stored_values_of_formulas_are_read_even_if_empty():
    read(workbook(a=[*part("a"), ["more", "joy"], ["context", "sad"]]))
    with zipfile.ZipFile("raw/own/utterances.xlsx") as old:
        files = {name: old.read(name).decode() for name in old.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    for address, value in (("B4", "calm"), ("B5", "")):
        cell = f'<c r="{address}" t="str"><f>C1</f><v>{value}</v></c>'
        files[sheet] = re.sub(f'<c r="{address}".*?</c>', cell, files[sheet])
    with zipfile.ZipFile("raw/own/utterances.xlsx", "w") as new:
        for name, text in files.items():
            new.writestr(name, text)
    rows = reader("own").read().utterances
    assert [row.labels for row in rows[2:]] == [{"emotion": ("calm",)}, {}]


def test_cells_are_read_as_they_are_shown():
    book = workbook(a=[["id", *HEADER], [7, datetime.time(10, 30), "joy"], [8, 0.1 + 0.2, "sad"]])
    book["a"]["A2"].number_format, book["a"]["B2"].number_format = "000", "h:mm"
    assert [(u.id, u.text) for u in read(book).utterances] == [("007", "10:30"), ("8", "0.3")]


def test_a_carriage_return_leaves_no_code_in_the_text():
    assert read(workbook(a=[HEADER, ["a_x000D_\nb", "joy"]])).utterances[0].text == "a\nb"


def test_a_formatted_cell_in_the_last_row_costs_nothing():
    book = workbook(a=part("a"))
    book["a"]["XFD1048576"].number_format = "0.00"
    start = time.process_time()
    assert len(read(book).utterances) == 2
    assert time.process_time() - start < 1
