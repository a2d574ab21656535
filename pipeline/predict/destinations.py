"""Where a command may write. It is checked before the work, which can be long."""

import os
from collections.abc import Iterable
from pathlib import Path

from affectflow.pipeline.errors import UserError

RAW, DEV = Path("raw"), Path("results/dev")


def in_raw(path: Path) -> bool:
    """Whether a path is among this project's corpora, which are often linked from elsewhere."""
    return any(path.resolve().is_relative_to(root.resolve()) for root in (RAW, *RAW.glob("*")))


def refuse_raw(path: Path) -> None:
    if in_raw(path):
        raise UserError(f"{path} is inside raw/, which holds only corpora. Write somewhere else.")


def check_writable(path: Path) -> None:
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UserError(f"{path} cannot be written: {parent} is not a folder that you may change.")


def check_file(path: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    check_writable(path)
    if not path.exists():
        return
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if any(given.exists() and path.samefile(given) for given in inputs):
        raise UserError(f"{path} is one of the inputs. Write to another name.")
    if not force:
        raise UserError(f"{path} exists. Write to another name, or add --force to replace it.")


def check_evaluation(path: Path, force: bool) -> None:
    """Its predictions go into a folder of the same name, where a result keeps its own."""
    if path.suffix != ".json":
        raise UserError(f"The scores are written as JSON. End {path} in .json.")
    refuse_raw(path)
    refuse_raw(folder := path.with_suffix(""))
    if any(folder.glob("seed*/**/model.json")) or path.resolve().parent == DEV.resolve():
        raise UserError(f"{path} is the place of a trained result. Write to another name.")
    check_file(path, force)
    check_file(folder / "utterances.json", force)


def relative(file: str | Path, output: Path) -> str:
    """How `output` refers to a file, so that the two can be moved together."""
    return os.path.relpath(Path(file).parent.resolve() / Path(file).name, output.parent.resolve())
