"""Copying a model with all that it needs, so that it runs without its project or a network."""

import importlib.util
import shutil
from pathlib import Path

from safetensors.torch import save_file

from affectflow.pipeline import weights
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.extractors.pretrained import load_tensors
from affectflow.pipeline.files import replacing, write_json
from affectflow.pipeline.predict import destinations
from affectflow.pipeline.predict.card import BUILT_IN, open_card, parts

MARK = "README.txt"
ABOUT = """A trained affectflow model, with the weights of its extractors.

    affectflow predict THIS_FOLDER recording.mp4 --subtitles recording.srt
"""


def export(folder: Path, output: Path, force: bool = False) -> list[str]:
    """Write the self-contained folder, and return sentences on what it still needs."""
    card = open_card(folder)
    _check_output(folder, output, force)
    notes = [
        f"Its {modality} features came with the corpus, so it needs such features as input."
        for modality, recipe in card["extractors"].items()
        if "imported" in recipe
    ]
    with replacing(output.resolve()) as draft:
        draft.mkdir()
        for role, part in parts(card):
            built_in = part["code"] in BUILT_IN
            if record := part.get("weights"):
                copy = _as_safetensors if built_in else _as_it_is
                place = copy(weights.locate(record), draft / "weights" / role)
                part["weights"] = {**record, "path": str(place.relative_to(draft))}
                part["weights"].pop("hash", None)  # it is that of the files before conversion
            if built_in:
                continue
            where, _, name = part["code"].rpartition(":")
            if source := _source_file(where):
                place = _as_it_is(source, draft / "code" / role)
                part["code"] = f"{place.relative_to(draft)}:{name}"
                notes.append(f"It runs {part['code']}, so `predict` needs --trust-code.")
            else:
                notes.append(f"It needs the package of {where} installed, and --trust-code.")
        shutil.copyfile(folder / "model.safetensors", draft / "model.safetensors")
        write_json(draft / "model.json", {**card, "exported": True})
        (draft / MARK).write_text(ABOUT)
    return notes


def _check_output(folder: Path, output: Path, force: bool) -> None:
    """Even `force` replaces only an earlier export, and only one that holds nothing else."""
    destinations.refuse_raw(output)
    destinations.check_writable(output)
    if folder.resolve().is_relative_to(output.resolve()):
        raise UserError(f"{output} holds the model itself. Export to a new folder.")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    held = {path.name for path in output.iterdir()} if output.is_dir() else set()
    if held - {"weights", "code"} != {MARK, "model.json", "model.safetensors"}:
        raise UserError(f"{output} exists, and is not just an earlier export. Name a new folder.")
    if not force:
        raise UserError(f"{output} holds an earlier export. Add --force to replace it.")


def _source_file(where: str) -> Path | None:
    """The one file that holds a user's class. A part of a package cannot be copied alone."""
    if where.endswith(".py"):
        return Path(where)
    spec = None if "." in where else importlib.util.find_spec(where)
    if spec and spec.origin and spec.origin.endswith(".py") and not spec.submodule_search_locations:
        return Path(spec.origin)
    return None


def _as_it_is(source: Path, place: Path) -> Path:
    if source.is_dir():
        ignore = shutil.ignore_patterns(".*")
        return shutil.copytree(source, place, ignore=ignore, copy_function=shutil.copyfile)
    place.mkdir(parents=True)
    return shutil.copyfile(source, place / source.name)


def _as_safetensors(source: Path, place: Path) -> Path:
    """A built-in extractor's weights and small files, without any pickle."""
    if source.suffix == ".safetensors" and source.is_file():
        return _as_it_is(source, place)
    place.mkdir(parents=True)
    if source.is_file():
        return _convert([source], place / "model.safetensors")
    for pattern in (*weights.SMALL_FILES, "model*.safetensors"):
        for file in source.glob(pattern):
            if file.name not in ("weights.json", "pytorch_model.bin.index.json"):
                shutil.copyfile(file, place / file.name)
    if not any(place.glob("model*.safetensors")):
        _convert(sorted(source.glob("pytorch_model*.bin")), place / "model.safetensors")
    return place


def _convert(files: list[Path], target: Path) -> Path:
    # Cloned, because safetensors refuses tensors that share memory, as tied embeddings do.
    tensors = {k: v.contiguous().clone() for file in files for k, v in load_tensors(file).items()}
    save_file(tensors, target, metadata={"format": "pt"})
    return target
