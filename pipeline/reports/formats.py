"""A document as Markdown, LaTeX, BibTeX, CSV, JSON and terminal text."""

import textwrap
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from affectflow.pipeline.files import write_csv, write_text
from affectflow.pipeline.reports import bibliography, escaping
from affectflow.pipeline.reports.document import (
    Cell,
    Cited,
    Difference,
    Document,
    Ranked,
    Score,
    ScoreTable,
    shown,
)

SUFFIXES = ("", " citation", " sd", " low", " high", " best", " p")  # of the CSV's columns


def publish(document: Document, path: Path) -> None:
    """Write every format beside the Markdown file, and the record that the report reads."""
    write_text(path.with_suffix(".tex"), latex(document))
    write_csv(path.with_suffix(".csv"), *spreadsheet(document))
    write_text(path.parent / "studies" / f"{path.stem}.json", document.model_dump_json())
    write_text(path, markdown(document, path.with_suffix(".png").name))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=lambda name: ".html" in (name or ""),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(shown=shown, md=escaping.markdown, tex=escaping.latex)
    environment.filters.update(md_cell=md_cell, tex_cell=tex_cell, plain=bibliography.plain)
    environment.tests["difference"] = lambda cell: isinstance(cell, Difference)
    environment.tests["score"] = lambda cell: isinstance(cell, Score)
    return environment


def markdown(document: Document, picture: str) -> str:
    return templates().get_template("study.md.jinja").render(document=document, picture=picture)


def latex(document: Document) -> str:
    body = templates().get_template("tables.tex.jinja").render(document=document)
    preamble = templates().get_template("study.tex.jinja")
    code_points = escaping.beyond_pdflatex(body + bib(document))
    return preamble.render(body=body, code_points=code_points, cites=bool(document.references))


def bib(document: Document) -> str:
    return "\n".join(map(bibliography.bibtex, document.references))


def md_cell(cell: Cell) -> str:
    if isinstance(cell, Cited):
        return escaping.markdown(cell.text + f" [{', '.join(cell.keys)}]" * bool(cell.keys))
    if isinstance(cell, Ranked):
        return (f"**{cell}**" if cell.best else str(cell)) + " †" * cell.marked
    return escaping.markdown(cell) if isinstance(cell, str) else shown(cell)


def tex_cell(cell: Cell, deviating: bool = False) -> str:
    """In a table for a paper. In a `deviating` column, all keep room for one, to stay in line."""
    if isinstance(cell, Cited):
        return escaping.latex(cell.text) + f"~\\cite{{{','.join(cell.keys)}}}" * bool(cell.keys)
    room = r"_{\phantom{\pm0.00}}" * deviating
    if not isinstance(cell, Score):
        return escaping.latex(shown(cell)) + f"${room}$" * deviating
    best, marked = (cell.best, cell.marked) if isinstance(cell, Ranked) else (False, False)
    mean = rf"\mathbf{{{cell.spelt(cell.mean)}}}" if best else cell.spelt(cell.mean)
    if cell.std is None:
        return f"${mean}" + r"\rlap{$^\dagger$}" * marked + f"{room}$"
    return rf"${mean}_{{\pm{cell.spelt(cell.std)}}}" + r"^\dagger" * marked + "$"


def spreadsheet(document: Document) -> tuple[list[str], list[list[Any]]]:
    """All the tables in one, with a column for each number and the caveats on every line."""
    lines = []
    for table in document.tables:
        for row in table.rows:
            line: dict[str, Any] = {"table": table.title}
            if table.label:
                line["kind"] = row.kind
            for column, cell in zip(table.columns, row.cells, strict=True):
                for suffix, value in numbers(cell).items():
                    line[column.title + suffix] = value
            caveats = [] if row.kind == "published" else document.caveats
            notes = [*caveats, *table.notes, row.note, row.detail]
            lines.append(line | {"notes": " ".join(filter(None, notes))})
    titles = [
        "table",
        "kind",
        *(column.title for table in document.tables for column in table.columns),
    ]
    used = {name for line in lines for name in line}
    names = (title + suffix for title in titles for suffix in SUFFIXES)
    header = [*dict.fromkeys(name for name in names if name in used), "notes"]
    return header, [[line.get(name) for name in header] for line in lines]


def numbers(cell: Cell) -> dict[str, Any]:
    if isinstance(cell, Cited):
        return {"": cell.text, " citation": " ".join(cell.keys)}
    if isinstance(cell, Ranked):
        found = {"": cell.mean, " sd": cell.std, " best": int(cell.best), " p": cell.p}
    elif isinstance(cell, Score):
        found = {"": cell.mean, " sd": cell.std}
    elif isinstance(cell, Difference):
        found = {"": cell.points, " low": cell.low, " high": cell.high}
    else:
        return {"": cell}
    return {
        suffix: round(value, max(4, cell.digits + 2))
        for suffix, value in found.items()
        if value is not None
    }


def terminal(document: Document, table: ScoreTable) -> str:
    """One table with its caveats. A column that says the same on every row is dropped."""
    heads = [name if i == 0 else "" for name, span in table.groups() for i in range(span)]
    grid = [heads] if heads else []
    grid.append([column.name for column in table.columns])
    grid += [[shown(cell) for cell in row.cells] for row in table.rows]
    columns = []
    for i, numeric in enumerate(table.numeric()):
        cells = [escaping.one_line(line[i]) for line in grid]
        if i == 0 or numeric or len(set(cells[-len(table.rows) :])) > 1:
            gaps = [" " * (max(map(width, cells)) - width(cell)) for cell in cells]
            columns.append([g + c if numeric else c + g for c, g in zip(cells, gaps, strict=True)])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    notes = [*document.caveats, *table.notes, *table.row_notes()]
    notes = [textwrap.fill(escaping.one_line(note), 100) for note in notes]
    title = escaping.one_line(f"{document.title}. {table.title}")
    return "\n".join(["", title, "", *lines, "", *notes])


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
