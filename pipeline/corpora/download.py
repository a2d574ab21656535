"""Fetches a corpus that is published openly, resuming where a transfer stopped."""

import hashlib
import time
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import requests
from filelock import FileLock, Timeout
from tqdm import tqdm

from affectflow.pipeline.errors import CorpusError


class Archive(NamedTuple):
    file: str
    url: str
    size: int
    sha256: str


ARCHIVES = {
    "meld": Archive(
        "MELD.Raw.tar.gz",
        "https://web.eecs.umich.edu/~mihalcea/downloads/MELD.Raw.tar.gz",
        10_878_146_150,
        "a56b4407d574195cbce470d86f9c9d72fcfea59b0e34502ecd4babee4a5c613e",
    )
}
ATTEMPTS = 5  # in a row that get no further
PAUSE = 2.0  # seconds
TIMEOUT = 60


def download(name: str, folder: Path, url: str | None = None) -> Path:
    """Fetch a corpus's archive into `folder`, from `url` if given, and verify its SHA-256."""
    if name not in ARCHIVES:
        raise CorpusError(
            f"Only {', '.join(ARCHIVES)} can be downloaded, not `{name}`. "
            "docs/corpora.md says how to get the others."
        )
    archive = ARCHIVES[name]._replace(url=url or ARCHIVES[name].url)
    target = folder / archive.file
    partial = folder / f"{archive.file}.part"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / f".{archive.file}.lock", timeout=0):
            if target.exists():
                _verify(target, archive)
            else:
                _fetch(archive, partial)
                _verify(partial, archive)
                partial.replace(target)
    except Timeout:
        raise CorpusError(f"Another download is writing {partial}. Wait for it.") from None
    return target


def _fetch(archive: Archive, partial: Path) -> None:
    partial.touch()
    furthest, failures = partial.stat().st_size, 0
    while partial.stat().st_size < archive.size:
        try:
            _transfer(archive, partial)
            cause = "the server ended the transfer early"
        except requests.RequestException as error:
            cause = str(error)
            refused = error.response is not None and error.response.status_code < 500
            if refused or isinstance(error, requests.exceptions.SSLError | ValueError):
                failures = ATTEMPTS  # trying again would not help
        if (size := partial.stat().st_size) > furthest:
            furthest, failures = size, 0
            continue
        failures += 1
        if failures >= ATTEMPTS:
            raise CorpusError(
                f"Cannot download {archive.url}: {cause}. {size:,} of {archive.size:,} bytes are "
                "saved, and the same command resumes. Or get the file another way, such as from "
                f"the Hugging Face dataset declare-lab/MELD, and put it in {partial.parent}."
            )
        time.sleep(PAUSE * failures)


def _transfer(archive: Archive, partial: Path) -> None:
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(archive.url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            have = 0  # the server ignores Range and sends everything
        # Checked before writing, so that a login page cannot replace hours of transfer.
        offered = have + int(response.headers.get("Content-Length", archive.size - have))
        if offered != archive.size:
            raise CorpusError(
                f"{archive.url} offers {offered:,} bytes, and {archive.file} has "
                f"{archive.size:,}. Check the address, or try again later."
            )
        bar = _progress("Downloading", archive.size, have)
        with bar, partial.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))
                if bar.n > archive.size:
                    return


def _verify(path: Path, archive: Archive) -> None:
    digest = hashlib.sha256()
    with path.open("rb") as file, _progress("Verifying", path.stat().st_size) as bar:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
            bar.update(len(chunk))
    if digest.hexdigest() != archive.sha256:
        raise CorpusError(
            f"{path} has the SHA-256 {digest.hexdigest()}, not the published {archive.sha256}. "
            "Delete it and run the command again."
        )


def _progress(action: str, total: int, done: int = 0) -> tqdm:
    return tqdm(desc=action, total=total, initial=done, unit="B", unit_scale=True, mininterval=1)
