"""Which weights a setting means: a pinned hub revision, or a local file by its content."""

import re
from pathlib import Path
from typing import Any

from affectflow.pipeline.errors import WeightsError
from affectflow.pipeline.files import WORK, content_hash, digest, file_hash, write_text
from affectflow.pipeline.plan import keys
from affectflow.pipeline.settings.extractors import ExtractorSettings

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
LEAKED = re.compile(r"tae898/emoberta", re.IGNORECASE)


def fetched(name: str, settings: ExtractorSettings, reader: str) -> str | None:
    """The output of the job that fetches an extractor's weights, if it has any."""
    if not settings.weights:
        return None
    if LEAKED.match(settings.weights) and reader in ("meld", "iemocap"):
        raise WeightsError(
            f"{settings.weights} was trained on this corpus's test dialogues, so its scores would "
            f"mean nothing. Unset `extractors.{name}.weights` to fine-tune RoBERTa on train."
        )
    spec = {"record": record(name, settings.weights, settings.revision)}
    return f"work/weights/{keys.job('fetch', f'Fetching {settings.weights}', [], spec)}.json"


def record(name: str, weights: str, revision: str | None) -> dict[str, Any]:
    path = Path(weights).expanduser()
    if path.exists():
        return {"path": str(path), "hash": content_hash(path, remembered_hash)}
    if LOOKS_LOCAL.search(weights):
        raise WeightsError(
            f"`extractors.{name}.weights` names {weights}, which does not exist. Give a path "
            "relative to the project folder, or a hub name."
        )
    if re.fullmatch(r"[a-z]\w*\.\w+", weights):  # timm's own way to name a model
        weights = f"timm/{weights}"
    return {"name": weights, "revision": revision or REVISIONS.get(weights)}


def remembered_hash(file: Path) -> str:
    """Kept until the file changes, since weights run to gigabytes."""
    found = file.stat()
    state = [str(file), found.st_size, found.st_mtime_ns, found.st_ctime_ns]
    memo = WORK / "hashes" / digest(state)
    if not memo.exists():
        write_text(memo, file_hash(file))
    return memo.read_text()
