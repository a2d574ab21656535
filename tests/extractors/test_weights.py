"""Fetching weights from a stand-in for the Hub, which this test serves, into a cache of its own."""

import hashlib
import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import save

from affectflow.pipeline.errors import WeightsError
from affectflow.pipeline.extractors.card import Weights
from affectflow.pipeline.extractors.weights import copy_as_safetensors, load_tensors, locate

COMMIT = "c0" * 20
PINNED = Weights(name="lab/net", revision=COMMIT)
A, B = {"a": torch.ones(2)}, {"b": torch.zeros(3)}
SMALL = {"config.json": b"{}", "vocab.txt": b"word"}
SPARE = {"model.fp32-00001-of-00001.safetensors": b"x", "flax_model.msgpack": b"x"}


def pickled(tensors):
    torch.save(tensors, file := io.BytesIO())
    return file.getvalue()


def sharded(name, dump):
    shards = {"a": name.replace(".", "-1-of-2."), "b": name.replace(".", "-2-of-2.")}
    index = json.dumps({"weight_map": shards}).encode()
    return {f"{name}.index.json": index, shards["a"]: dump(A), shards["b"]: dump(B)}


LAYOUTS = {
    "whole": {"model.safetensors": save(A | B)},
    "shards": sharded("model.safetensors", save),
    "pickle": {"pytorch_model.bin": pickled(A | B)},
    "pickled shards": sharded("pytorch_model.bin", pickled),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.asked.append(path)
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": n, "size": len(d), "oid": "0"}
                for n, d in hub.files.items()
            ]
            body = json.dumps(listed).encode()
        elif path.startswith("/api/"):
            body = json.dumps({"id": "lab/net", "sha": COMMIT}).encode()
        else:
            body = hub.files[path.rpartition("/")[2]]
        refused = hub.refusal == "RepoNotFound" or (hub.refusal and "/resolve/" in path)
        self.send_response(401 if refused else 200)
        if refused:
            self.send_header("X-Error-Code", hub.refusal)
            body = b"{}"
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.asked, server.refusal = SMALL | LAYOUTS["whole"], [], None
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def names(folder):
    return {file.name for file in folder.iterdir() if file.exists()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_set_of_weights_is_fetched_and_jobs_need_no_network(hub, layout, tmp_path):
    hub.files = SMALL | SPARE | LAYOUTS[layout]
    if "pickle" not in layout:
        hub.files |= LAYOUTS["pickle"]
    folder = locate(Weights(name="lab/net"))
    assert (folder.name, names(folder)) == (COMMIT, {*SMALL, *LAYOUTS[layout]})

    hub.asked.clear()
    assert locate(PINNED) == locate(PINNED.replace(revision="main")) == folder
    assert hub.asked == []
    copy = copy_as_safetensors(folder, tmp_path / "export")
    assert names(copy) == {*SMALL, "model.safetensors"}
    assert load_tensors(folder).keys() == load_tensors(copy).keys() == {"a", "b"}


@pytest.mark.parametrize("cached", [["model.safetensors"], ["config.json", "model.safetensors"]])
def test_what_another_library_left_in_the_cache_is_completed(hub, cached):
    for file in cached:
        hf_hub_download("lab/net", file)
    assert names(locate(PINNED)) == set(hub.files)


@pytest.mark.parametrize("lost", ["vocab.txt", "model-2-of-2.safetensors", "everything"])
def test_a_cleaned_cache_is_completed(hub, lost):
    hub.files = SMALL | LAYOUTS["shards"]
    folder = locate(PINNED)
    if lost == "everything":
        shutil.rmtree(folder)
    else:
        (folder / lost).resolve().unlink()
    assert names(locate(PINNED)) == set(hub.files)


def test_a_cache_that_was_copied_without_its_listing_works_offline(hub, monkeypatch):
    folder = locate(PINNED)
    shutil.rmtree(folder.parents[1] / "trees")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate(PINNED) == folder


@pytest.mark.parametrize(
    ("refusal", "message"),
    [("GatedRepo", "gated: accept their terms.*hf auth login"), ("RepoNotFound", "name.*HF_TOKEN")],
)
def test_a_refusal_says_how_to_log_in(hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(WeightsError, match=message):
        locate(PINNED)


def test_a_repository_without_pytorch_weights_is_refused(hub):
    hub.files = SMALL | SPARE
    with pytest.raises(WeightsError, match="no PyTorch weights"):
        locate(PINNED)
