"""A study as data. Every format is rendered from this, and the report reads it back as JSON."""

from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from affectflow.pipeline.files import Record
from affectflow.pipeline.settings.studies import Bootstrap
from affectflow.pipeline.settings.tables import Reference


class Score(Record):
    mean: float
    std: float | None = None
    digits: int = 2  # after the point

    def spelt(self, value: float) -> str:
        return f"{value:.{self.digits}f}"

    def __str__(self) -> str:
        return self.spelt(self.mean) + ("" if self.std is None else f" ± {self.spelt(self.std)}")


class Ranked(Score):
    """A score among its rivals'."""

    best: bool
    p: float | None  # of its difference from ours, corrected for the number of rivals
    marked: bool


class Cited(Record):
    text: str
    keys: list[str]  # of references

    def __str__(self) -> str:
        return self.text


class Difference(Record):
    points: float
    low: float
    high: float
    digits: int = 2
    lower_is_better: bool = False

    @property
    def worse(self) -> bool:
        return self.points > 0 if self.lower_is_better else self.points < 0

    @property
    def clear(self) -> bool:
        """Whether the interval excludes zero."""
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        points, low, high = (f"{x:+.{self.digits}f}" for x in (self.points, self.low, self.high))
        return f"{points} [{low}, {high}]" + " *" * self.clear


Cell = Ranked | Score | Difference | Cited | int | str | None


class Column(Record):
    name: str
    group: str = ""  # a heading over neighbouring columns

    @property
    def title(self) -> str:
        return f"{self.group} {self.name}".strip()


class Row(Record):
    cells: list[Cell]
    kind: Literal["ours", "rival", "published", "reference"] = "ours"
    note: str = ""  # a caveat or a source, shown wherever the row is
    detail: str = ""  # how it was made, and how that departs from its paper
    block: Cited | None = None  # a heading over neighbouring rows


class ScoreTable(Record):
    title: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = []
    label: str = ""  # only a table for a paper has one, and its title is its whole caption

    def groups(self) -> list[tuple[str, int]]:
        """Each heading with the number of columns under it, or nothing if no column has one."""
        found = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return found if any(name for name, _ in found) else []

    def numeric(self) -> list[bool]:
        columns = zip(*(row.cells for row in self.rows), strict=True)
        return [not all(isinstance(cell, str | Cited) for cell in cells) for cells in columns]

    def deviating(self) -> list[bool]:
        """Whether each column has a score with a deviation."""
        columns = zip(*(row.cells for row in self.rows), strict=True)
        return [any(isinstance(x, Score) and x.std is not None for x in cells) for cells in columns]

    def row_notes(self, field: Literal["note", "detail"] = "note") -> list[str]:
        """Rows that say the same share one line."""
        names: dict[tuple[str, str], list[str]] = {}
        for row in self.rows:
            if text := getattr(row, field):
                prefix = "Published " * (row.kind == "published")
                names.setdefault((prefix, text), []).append(str(row.cells[0]))
        return [f"{prefix}{', '.join(rows)}: {text}" for (prefix, text), rows in names.items()]

    def footnotes(self) -> list[str]:
        return [*self.notes, *self.row_notes(), *self.row_notes("detail")]


class Series(Record):
    name: str
    x: list[float]
    y: list[float]
    spread: list[float] = []
    mark: float | None = None  # the x to point out
    scattered: bool = False  # dots, around the line on which y equals x


class Panel(Record):
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    ticks: list[str] = []  # names for x = 0, 1, …
    limits: tuple[float, float] | None = None  # that no score can pass


class Document(Record):
    corpus: str
    heading: str
    caveats: list[str]  # they hold for every score, and go wherever one does
    tables: list[ScoreTable]
    panels: list[Panel] = []
    to_paste: str = ""  # the settings that it recommends, as YAML
    references: list[Reference] = []
    key: str = ""
    results: dict[str, str] = {}  # the hash of each result that it was made from, by path

    @property
    def title(self) -> str:
        return f"{self.heading} on {self.corpus}"

    @property
    def warning(self) -> str:
        return " ".join(self.caveats)


class Layout(Record):
    """A corpus's settings for the report."""

    order: list[str]  # of its models
    bootstrap: Bootstrap


class Hidden(NamedTuple):
    """One case of a study of robustness."""

    modalities: tuple[str, ...]
    share: float  # of the utterances, drawn for each of the modalities by itself


class Variant(Record):
    """A row of the ablations."""

    name: str
    title: str
    result: Path


class Contender(Record):
    """A row of a table for a paper."""

    name: Cited
    result: Path


class Point(Record):
    value: Any
    result: Path


class Axis(Record):
    """One sweep."""

    setting: str
    title: str
    metric: str
    points: list[Point]


class Trial(Record):
    number: int  # 0 has the model's own settings
    values: dict[str, Any]  # by dotted path, without an option that is not set
    to_paste: str
    result: Path


class Search(Record):
    """One model's tuning."""

    settings: list[str]  # their dotted paths
    trials: list[Trial]
    refused: dict[int, str]  # why a draw's settings do not go together, by its number
    budget: int
    seed: int
    metric: str


def study_files() -> dict[str, dict[str, list[str]]]:
    """The names of each study's files under results/, by corpus and then by their stem."""
    found: dict[str, dict[str, list[str]]] = {}
    for record in sorted(Path("results/studies").glob("[!.]*.json")):
        names = (record.stem + suffix for suffix in (".md", ".csv", ".tex", ".bib", ".pdf"))
        if present := [name for name in names if Path("results", name).exists()]:
            with suppress(ValueError):
                found.setdefault(Document.read(record).corpus, {})[record.stem] = present
    return found


def shown(cell: Cell) -> str:
    return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def left_out_note(entries: dict[str, str]) -> list[str]:
    """`entries` says what each title needs."""
    listed = "; ".join(f"{title} (needs {need})" for title, need in entries.items())
    return [f"Left out, since the full model lacks what they need: {listed}."] if entries else []
