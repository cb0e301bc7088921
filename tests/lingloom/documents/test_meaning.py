"""The parts of a document that change what its words and figures mean."""

from datetime import datetime

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from lingloom.documents.base import Unreadable
from tests.support.files import saved


async def text_of(reader, name, document):
    return "\n\n".join(piece.text for piece in await reader.pieces(name, saved(document)))


async def test_word_keeps_list_numbers_struck_words_and_merged_cells(reader):
    document = docx.Document()
    for step in ("Buy a ticket", "Board"):
        document.add_paragraph(step, "List Number")
    fare = document.add_paragraph("The fare is ")
    fare.add_run("ten").font.strike = True
    fare.add_run(" twelve.\nDogs go free.")
    document.add_paragraph("Bring a coat", "List Bullet")
    table = document.add_table(3, 2)
    for row, texts in zip(table.rows, [("Port", "Boat"), ("Oban", "Clansman"), ("", "Coruisk")], strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    assert (await text_of(reader, "a.docx", document)).split("\n\n") == [
        "1. Buy a ticket\n2. Board",
        "The fare is ~~ten~~ twelve.\nDogs go free.",
        "- Bring a coat",
        "| Port | Boat |\n|---|---|\n| Oban | Clansman |\n| Oban | Coruisk |",
    ]


async def test_a_chart_on_a_slide_becomes_a_table_of_its_figures(reader):
    figures = CategoryChartData()
    figures.categories = ["May", "June"]
    figures.add_series("Cars", [10, 12])
    figures.add_series("Dogs", [None, 7])
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    chart = slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 100, 100, figures).chart
    chart.chart_title.text_frame.text = "Carried"
    table = "|  | Cars | Dogs |\n|---|---|---|\n| May | 10 |  |\n| June | 12 | 7 |"
    assert await text_of(reader, "a.pptx", deck) == f"Carried\n\n{table}"


async def test_a_cell_reads_as_excel_shows_it_and_a_hidden_sheet_is_left_out(reader):
    cells = [
        (0.125, "0.0%", "12.5%"),
        (42, "00000", "00042"),
        (0.1 + 0.2, "General", "0.3"),
        (True, "General", "TRUE"),
        (datetime.fromisoformat("2026-05-01"), "yyyy-mm-dd", "2026-05-01"),
        (datetime.fromisoformat("2026-05-01 09:30"), "yyyy-mm-dd h:mm", "2026-05-01 09:30:00"),
    ]
    workbook = openpyxl.Workbook()
    for row, (value, number_format, _) in enumerate(cells, 1):
        workbook.active.cell(row, 1, "Value")
        workbook.active.cell(row, 2, value).number_format = number_format
    hidden = workbook.create_sheet("Answers")
    hidden["A1"], hidden.sheet_state = "Secret", "hidden"
    lines = (await text_of(reader, "a.xlsx", workbook)).splitlines()
    assert [line for line in lines if "---" not in line] == [f"| Value | {shown} |" for *_, shown in cells]


async def test_markdown_has_underlined_headings_and_none_inside_code(reader):
    code = "```sh\n# a comment\n```"
    text = f"---\ntitle: Boats\n---\n\nFerries\n=======\n\n{code}\n\nFares\n-----\n\nTwelve pounds.\n"
    assert await reader.pieces("a.md", text.encode()) == [
        (None, "", "title: Boats"),
        (None, "Ferries", code),
        (None, "Ferries › Fares", "Twelve pounds."),
    ]


async def test_an_office_file_of_the_old_format_is_refused_with_the_way_out(reader):
    with pytest.raises(Unreadable, match=r"old Office format.*\.docx"):
        await reader.pieces("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600))
