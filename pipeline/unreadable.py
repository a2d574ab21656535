"""A few bad files are masked. Many mean a wrong folder or a broken copy, and stop the run."""

from affectflow.pipeline.errors import CorpusError


def check_share(modality: str, files: int, faults: dict[str, str], limit: float) -> None:
    """`faults` gives the reason for each of the `files` that cannot be read."""
    if len(faults) > limit * files:
        first = min(faults)
        others = ",".join(m for m in ("text", "audio", "video") if m != modality)
        if len(faults) == files:
            others = "text"
        raise CorpusError(
            f"{len(faults):,} of the {files:,} {modality} files cannot be read (first: {first}: "
            f"{faults[first]}). Put the media at that path, run without it "
            f"(`--config 'modalities=[{others}]'`), or raise `max_unreadable` above {limit:g}."
        )
