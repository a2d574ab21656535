import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from affectflow.pipeline.corpora import download as module
from affectflow.pipeline.corpora.download import ARCHIVES, Archive, download
from affectflow.pipeline.errors import CorpusError

DATA = random.Random(0).randbytes(300_000)
FOLDER = Path("raw/meld")
TARGET, PARTIAL = FOLDER / "MELD.Raw.tar.gz", FOLDER / "MELD.Raw.tar.gz.part"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self, start=0):
        status = 503 if self.path == self.server.down else self.server.status
        self.server.paths.append(self.path)
        self.send_response(status or (206 if start else 200))
        self.send_header("Content-Length", str(len(self.server.data) - start))
        self.end_headers()

    def do_GET(self):
        server = self.server
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(asked)
        start = asked if server.ranges else 0
        self.do_HEAD(start)
        self.wfile.write(server.data[start:][: server.drop_after])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A server on loopback, which also replaces the default address."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.asked, server.paths, server.down = DATA, [], [], None
        server.ranges, server.drop_after, server.status = True, None, None
        url = f"http://127.0.0.1:{server.server_port}/meld"
        archive = Archive(TARGET.name, url, len(DATA), hashlib.sha256(DATA).hexdigest())
        monkeypatch.setattr(module, "ARCHIVES", {"meld": archive})
        monkeypatch.setattr("huggingface_hub.constants.DOWNLOAD_CHUNK_SIZE", 1 << 16)
        monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda seconds: None)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        FOLDER.mkdir(parents=True)
        yield server
        server.shutdown()


def test_dropped_connections_resume_and_a_finished_file_is_not_fetched_again(server):
    server.drop_after = 2 << 16
    assert download("meld", FOLDER).read_bytes() == DATA
    assert download("meld", FOLDER) == TARGET
    assert server.asked == [0, 2 << 16, 4 << 16]
    assert not PARTIAL.exists()


def test_a_server_that_ignores_range_starts_the_file_again(server):
    server.ranges = False
    PARTIAL.write_bytes(DATA[:1000])
    assert download("meld", FOLDER).read_bytes() == DATA
    assert server.asked == [1000]


def test_a_transfer_that_gets_no_further_gives_up_and_can_be_resumed(server):
    PARTIAL.write_bytes(DATA[: 1 << 16])
    server.drop_after = 0
    with pytest.raises(CorpusError, match="same command resumes"):
        download("meld", FOLDER)
    server.ranges, server.drop_after = True, None
    assert download("meld", FOLDER).read_bytes() == DATA
    assert server.asked[-1] == 1 << 16


def test_a_wrong_hash_never_becomes_the_archive(server):
    server.data = DATA[::-1]
    with pytest.raises(CorpusError, match="SHA-256"):
        download("meld", FOLDER)
    assert not TARGET.exists()


def test_a_page_in_place_of_the_file_leaves_the_partial_one_alone(server):
    server.data, server.ranges = b"<html>Log in</html>", False
    PARTIAL.write_bytes(DATA[:1000])
    with pytest.raises(CorpusError, match="offers 19 bytes"):
        download("meld", FOLDER)
    assert PARTIAL.read_bytes() == DATA[:1000]


def test_the_hubs_copy_goes_on_when_the_authors_server_is_down(server, monkeypatch):
    here = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(
        "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
        here + "/{repo_id}/resolve/{revision}/{filename}",
    )
    module.ARCHIVES["meld"] = module.ARCHIVES["meld"]._replace(hub=ARCHIVES["meld"].hub)
    assert module.hf_hub_url("a/b", "c").startswith(here)
    server.down = "/meld"
    PARTIAL.write_bytes(DATA[:1000])
    with pytest.raises(CorpusError, match="503"):
        download("meld", FOLDER, url=f"{here}/meld")
    assert download("meld", FOLDER).read_bytes() == DATA
    assert server.paths[-1] == "/datasets/declare-lab/MELD/resolve/main/MELD.Raw.tar.gz"
    assert server.asked == [1000]


def test_a_refusal_is_not_retried(server):
    server.status, server.drop_after = 404, 0
    with pytest.raises(CorpusError, match=r"/mirror: .*404"):
        download("meld", FOLDER, url=f"http://127.0.0.1:{server.server_port}/mirror")
    assert not server.asked
