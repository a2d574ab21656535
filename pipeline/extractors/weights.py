"""Pretrained weights: what a setting names, fetching them, loading them whole, and copying them.

A weight that the files lack is an error, never a random one.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from affectflow.pipeline.errors import WeightsError
from affectflow.pipeline.extractors.card import Weights
from affectflow.pipeline.files import card_hash

if TYPE_CHECKING:
    import torch

# Other names are pinned to the revision that a project first fetches.
REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "google-bert/bert-base-chinese": "8f23c25b06e129b6c986331a13d8d025a92cf0ea",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/swin_tiny_patch4_window7_224.ms_in1k": "4cc3a7275b50b53a7bec45f32c236ebe64227cff",
}
LOOKS_LOCAL = re.compile(r"^[./~]|/.*/|/$|\.(safetensors|pt|pth|bin|ckpt)$")
KINETICS = {
    "torchvision/swin3d_t": "Swin3D_T_Weights",
    "torchvision/swin3d_s": "Swin3D_S_Weights",
    "torchvision/swin3d_b": "Swin3D_B_Weights",
}
SMALL_FILES = ["*.json", "*.txt", "*.model"]
UNUSED = ("pooler.", "masked_spec_embed")  # no extractor reads these


def named_weights(name: str, revision: str | None, setting: str) -> Weights:
    """`name` is a hub name or a path, and `setting` says where the user gave it."""
    if (path := Path(name).expanduser()).exists():
        return Weights(path=str(path))
    if LOOKS_LOCAL.search(name):
        raise WeightsError(
            f"{setting} names {name}, which does not exist. Give a path relative to the project "
            "folder, or a hub name."
        )
    if re.fullmatch(r"[a-z]\w*\.\w+", name):  # timm's own way to name a model
        name = f"timm/{name}"
    return Weights(name=name, revision=revision or REVISIONS.get(name))


def locate(weights: Weights) -> Path:
    """The local file or folder, downloaded only if this machine lacks it."""
    if weights.path:
        path = Path(weights.path)
        if not path.exists() or (weights.hash and card_hash(path) != weights.hash):
            raise WeightsError(
                f"The weights {path} are no longer those that were recorded. Put them back, or "
                "run the workflow again."
            )
        return path
    name = str(weights.name)
    try:
        return from_torchvision(name) if name in KINETICS else from_hub(name, weights.revision)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise WeightsError(
            f"The weights {name} cannot be fetched ({cause}). Check the name and the network, "
            "set the extractor's `weights` to a local copy, or use `--config size=small`."
        ) from error


def from_hub(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    def download(*patterns: str) -> Path:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))

    def cached(file: str) -> str | None:
        found = try_to_load_from_cache(name, file, revision=revision)
        return found if isinstance(found, str) else None

    # The large file comes last, so finding it shows that the small ones are there too.
    if revision and (found := cached("model.safetensors") or cached("pytorch_model.bin")):
        return Path(found).parent
    revision = download(*SMALL_FILES).name
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
        if any((folder := download(pattern)).glob(pattern)):
            return folder
    raise OSError("it holds no PyTorch weights")


def from_torchvision(name: str) -> Path:
    import torch
    from torchvision.models import video

    url = getattr(video, KINETICS[name]).KINETICS400_V1.url
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
    return path


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def load_transformer(folder: Path, dtype: "torch.dtype", kind: Any = None, **config: Any) -> Any:
    """`kind` is the class to load it with, if that is not AutoModel."""
    from transformers import AutoModel, PreTrainedModel

    try:
        with quiet_transformers():
            model, report = (kind or AutoModel).from_pretrained(
                folder, dtype=dtype, local_files_only=True, output_loading_info=True, **config
            )
    except (OSError, ValueError) as error:
        raise WeightsError(
            f"{folder} is not a transformers model ({error}). Set `weights` to a hub name or to "
            "a folder written by save_pretrained."
        ) from error
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(UNUSED)):
        raise WeightsError(
            f"{folder} lacks {len(missing)} of its network's weights (first: {missing[0]}). "
            "Set `weights` to a complete checkpoint."
        )
    return PreTrainedModel.eval(model)


def load_tensors(path: Path) -> dict[str, "torch.Tensor"]:
    """A checkpoint's tensors. PyTorch's restricted loader runs no code from the file."""
    import torch
    from safetensors.torch import load_file

    if path.is_dir():
        path = path / "model.safetensors"
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise WeightsError(
            f"{path} is not a plain file of tensors. Save the state dict with safetensors."
        ) from error


def copy_as_safetensors(source: Path, folder: Path) -> Path:
    """A built-in extractor's weights and small files, without any pickle."""
    from safetensors.torch import save_file

    folder.mkdir(parents=True)
    for pattern in (*SMALL_FILES, "model*.safetensors"):
        for file in source.glob(pattern):
            if file.name not in ("weights.json", "pytorch_model.bin.index.json"):
                shutil.copyfile(file, folder / file.name)
    if not any(folder.glob("model*.safetensors")):
        files = [source] if source.is_file() else sorted(source.glob("pytorch_model*.bin"))
        # Cloned, because safetensors refuses tensors that share memory, as tied embeddings do.
        tensors = {k: v.contiguous().clone() for f in files for k, v in load_tensors(f).items()}
        save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    return folder
