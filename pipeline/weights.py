"""Fetching pretrained weights once, and finding them again from their record.

A record is {"name": hub name, "revision": commit} or {"path": local file or folder}.
"""

from pathlib import Path
from typing import Any

from affectflow.pipeline.errors import WeightsError
from affectflow.pipeline.files import content_hash

KINETICS = {
    "torchvision/swin3d_t": "Swin3D_T_Weights",
    "torchvision/swin3d_s": "Swin3D_S_Weights",
    "torchvision/swin3d_b": "Swin3D_B_Weights",
}
SMALL_FILES = ["*.json", "*.txt", "*.model"]


def fetch(record: dict[str, Any]) -> dict[str, Any]:
    """Make sure that the weights are on this machine, and fill in their revision."""
    found = locate(record)
    return record if "path" in record else {**record, "revision": found.name}


def locate(record: dict[str, Any]) -> Path:
    """The local file or folder, downloaded only if the cache lacks it."""
    if "path" in record:
        if not Path(record["path"]).exists():
            raise WeightsError(
                f"The weights {record['path']} do not exist. Run from the workflow's folder, or "
                "make a model self-contained with `affectflow export`."
            )
        if "hash" in record and content_hash(Path(record["path"])) != record["hash"]:
            raise WeightsError(
                f"The weights {record['path']} are no longer those that were recorded. Put them "
                "back, or run the workflow again to use the new ones."
            )
        return Path(record["path"])
    name = record["name"]
    try:
        return from_torchvision(name) if name in KINETICS else from_hub(name, record["revision"])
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
