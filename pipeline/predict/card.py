"""A model folder's model.json, with the files that it names found from any working folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from affectflow.pipeline.classes import code_hash
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.settings.extractors import EXTRACTORS, FaceSettings
from affectflow.pipeline.settings.models import MODELS
from affectflow.pipeline.training.trained import read_card

Card = dict[str, Any]

BUILT_IN = frozenset(
    [FaceSettings.code, *(k.code for k in EXTRACTORS.values()), *(k.code for k in MODELS.values())]
)


def open_card(folder: Path) -> Card:
    """The card, in which every local path is absolute. None of the code that it names is run."""
    if not (folder / "model.json").exists() and (inside := _models_in(folder)):
        raise UserError(f"{folder} holds several models. Name one, such as {inside[0]}.")
    try:
        card = read_card(folder)
        for _, part in parts(card):
            file, _, name = part["code"].rpartition(":")
            if file.endswith(".py"):
                part["code"] = f"{_find(file, folder, card)}:{name}"
                if code_hash(part["code"]) != part["code_hash"]:
                    raise UserError(
                        f"{file} has changed since {folder} was trained. Undo the edit, or run "
                        "the workflow again."
                    )
            if "path" in (record := part.get("weights") or {}):
                record["path"] = str(_find(record["path"], folder, card))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder / 'model.json'} is damaged, or is not affectflow's ({error!r}). Copy or "
            "export the model again."
        ) from None
    if not (folder / "model.safetensors").is_file():
        raise UserError(f"{folder} lacks model.safetensors. Copy the model's whole folder.")
    return card


def parts(card: Card) -> Iterator[tuple[str, dict[str, Any]]]:
    """The role and the record of everything that names a class: the network and the extractors."""
    yield "model", card
    for modality, recipe in card["extractors"].items():
        if "imported" not in recipe:
            yield modality, recipe
            if "faces" in recipe:
                yield "faces", recipe["faces"]


def own_code(card: Card) -> list[str]:
    return [part["code"] for _, part in parts(card) if part["code"] not in BUILT_IN]


def _models_in(folder: Path) -> list[Path]:
    patterns = ("fold*/model.json", "seed*/model.json", "seed*/fold*/model.json")
    return [file.parent for pattern in patterns for file in sorted(folder.glob(pattern))]


def _find(name: str, folder: Path, card: Card) -> Path:
    """A path is relative to an exported folder, or else to the project that holds the folder."""
    if card.get("exported"):
        roots = [folder.absolute()]
        remedy = "Copy the exported folder whole."
    else:
        roots = [*folder.resolve().parents, *folder.absolute().parents, Path.cwd()]
        remedy = (
            "Use the model inside the project that trained it, or make it self-contained there "
            "with `affectflow export`."
        )
    for root in roots:
        if (root / name).exists():
            return root / name
    raise UserError(f"{folder} needs {name}, which cannot be found. {remedy}")
