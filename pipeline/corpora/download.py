"""Fetches a corpus that is published openly, resuming where a transfer stopped."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from huggingface_hub import get_session, hf_hub_url
from huggingface_hub.file_download import http_get

from affectflow.pipeline.errors import CorpusError


class Archive(NamedTuple):
    file: str
    url: str
    size: int
    sha256: str
    hub: str = ""  # a dataset on the Hugging Face Hub that holds the same file


ARCHIVES = {
    "meld": Archive(
        "MELD.Raw.tar.gz",
        "https://web.eecs.umich.edu/~mihalcea/downloads/MELD.Raw.tar.gz",
        10_878_146_150,
        "a56b4407d574195cbce470d86f9c9d72fcfea59b0e34502ecd4babee4a5c613e",
        "declare-lab/MELD",
    )
}


def download(name: str, folder: Path, url: str | None = None) -> Path:
    """Fetch a corpus's archive into `folder`, from `url` if given, and verify its SHA-256."""
    archive = ARCHIVES[name]
    urls = [url or archive.url]
    if archive.hub and not url:
        urls.append(hf_hub_url(archive.hub, archive.file, repo_type="dataset"))
    target, partial = folder / archive.file, folder / f"{archive.file}.part"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / f".{archive.file}.lock", timeout=0):
            if not target.exists():
                _fetch(archive, urls, partial)
            found = target if target.exists() else partial
            print(f"Verifying {found}")
            with found.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            if sha256 != archive.sha256:
                raise CorpusError(
                    f"{found} has the SHA-256 {sha256}, not the published {archive.sha256}. "
                    "Delete it and run the command again."
                )
            return found.replace(target)
    except Timeout:
        raise CorpusError(f"Another download is writing {partial}. Wait for it.") from None


def _fetch(archive: Archive, urls: list[str], partial: Path) -> None:
    """Each address goes on where the one before it stopped."""
    failures = []
    for url in urls:
        print(f"Downloading {url}")
        try:
            # Asked first, so that a login page cannot replace hours of transfer.
            answer = get_session().head(url, follow_redirects=True, timeout=30).raise_for_status()
            if (offered := int(answer.headers.get("Content-Length", archive.size))) != archive.size:
                raise OSError(f"it offers {offered:,} bytes, not {archive.size:,}")
            with partial.open("ab") as file:
                http_get(url, file, resume_size=file.tell(), expected_size=archive.size)
        except Exception as error:  # the client's errors share no narrower base with the disk's
            failures.append(f"Cannot download {url}: {error}.")
        else:
            return
    raise CorpusError(
        f"{' '.join(failures)} The same command resumes. Or get {archive.file} another way, and "
        f"put it in {partial.parent}."
    )
