"""Loading pretrained networks whole: a weight that the files lack is an error, never random."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from affectflow.pipeline.errors import WeightsError

UNUSED = ("pooler.", "masked_spec_embed")  # no extractor reads these


def load_transformer(
    folder: Path, dtype: torch.dtype, unused: tuple[str, ...] = UNUSED, **config: Any
) -> Any:
    from transformers import AutoModel, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = AutoModel.from_pretrained(
            folder, dtype=dtype, local_files_only=True, output_loading_info=True, **config
        )
    except (OSError, ValueError) as error:
        raise WeightsError(
            f"{folder} is not a transformers model ({error}). Set `weights` to a hub name or to "
            "a folder written by save_pretrained."
        ) from error
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise WeightsError(
            f"{folder} lacks {len(missing)} of its network's weights (first: {missing[0]}). "
            "Set `weights` to a complete checkpoint."
        )
    return model.eval()


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A checkpoint's tensors. PyTorch's restricted loader runs no code from the file."""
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
