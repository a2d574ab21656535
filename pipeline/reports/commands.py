"""`affectflow compare`."""

import argparse
from pathlib import Path
from typing import Any


def add(commands: Any) -> None:
    sub = commands.add_parser(
        "compare", help="give B's difference from A on test, with an interval"
    )
    sub.add_argument("a", metavar="A", help="a result: results/meld_odpfa.json, or meld_odpfa")
    sub.add_argument("b", metavar="B", help="another, scored on the same test rows")
    sub.add_argument("--configfile", type=Path, nargs="+", default=[], help="settings to apply")
    sub.set_defaults(command=compare)


def compare(args: argparse.Namespace) -> None:
    from affectflow.pipeline.reports.formats import terminal
    from affectflow.pipeline.reports.pair import pair
    from affectflow.pipeline.reports.result import find
    from affectflow.pipeline.settings.project import Project

    a, b = find(args.a), find(args.b)
    document = pair(a, b, Project(args.configfile).of(a.corpus)[0].studies.bootstrap)
    print(terminal(document, document.tables[0]))
