"""The hashes behind a job's key, and the shards that a corpus is cut into."""

import os
import pickle
import sys
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_128_hexdigest

from affectflow.pipeline.cache import contents
from affectflow.pipeline.cache.contents import Contents
from affectflow.pipeline.cache.shards import shard
from affectflow.pipeline.classes import UserClass, named_class
from affectflow.pipeline.errors import SettingsError, UserError


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reads(monkeypatch):
    """The files that are read, where every file counts as settled at once."""
    seen, plain = [], contents.file_hash
    monkeypatch.setattr(contents, "SETTLED_NS", -(10**9))
    monkeypatch.setattr(contents, "file_hash", lambda path: seen.append(path) or plain(path))
    return seen


def test_a_file_is_read_once_until_its_stat_changes(tmp_path, reads):
    (file := tmp_path / "a.wav").write_bytes(b"one")
    for _ in range(2):
        assert Contents(remember=True).of_files(["a.wav"]) == {"a.wav": xxh3_128_hexdigest(b"one")}
    assert reads == ["a.wav"]
    was = file.stat()
    time.sleep(0.02)
    file.write_bytes(b"two")
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert Contents(remember=True).of_files(["a.wav"]) == {"a.wav": xxh3_128_hexdigest(b"two")}


def test_a_file_written_just_now_is_not_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "SETTLED_NS", 3600 * 10**9)
    (tmp_path / "a.wav").write_bytes(b"one")
    Contents(remember=True).of_files(["a.wav"])
    assert Contents(remember=True).known == {}


def test_a_failing_disk_stops_the_run_and_masks_nothing(tmp_path, monkeypatch):
    def fail(path):
        raise OSError(5, "Input/output error")

    (tmp_path / "a.wav").write_bytes(b"one")
    monkeypatch.setattr(contents, "file_hash", fail)
    with pytest.raises(UserError, match=r"a\.wav cannot be read: Input/output error"):
        Contents(remember=True).of_files(["a.wav"])


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(st.lists(st.integers(0, 40), max_size=120), st.integers(41, 99), st.integers(1, 30))
def test_a_new_dialogue_disturbs_one_shard(dialogues, new, size):
    def cut(units):
        return {tuple(part) for part in shard(enumerate(units), lambda r: str(r[1]), size)}

    before, after = cut(dialogues), cut([*dialogues, new])
    assert sorted(row for part in before for row in part) == list(enumerate(dialogues))
    assert len(before - after) <= 1


def write(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize(
    ("code", "statement", "helper"),
    [
        ("mine/a.py:A", "from b import VALUE", "mine/b.py"),
        ("mine/a.py:A", "import b; VALUE = b.VALUE", "mine/b.py"),
        ("mine/a.py:A", "from .b import VALUE", "mine/b.py"),
        ("mine/a.py:A", "from mine.b import VALUE", "mine/b.py"),
        ("mine/a.py:A", "import parts.b; VALUE = parts.b.VALUE", "mine/parts/b.py"),
        ("mine/a.py:A", "from b import *", "mine/b.py"),
        (
            "mine/a.py:A",
            "def f():\n  from b import VALUE\n  return VALUE\nVALUE = f()",
            "mine/b.py",
        ),
        ("mine/a.py:A", "from models import VALUE", "mine/models.py"),
        ("mine/a.py:A", "import sys; sys.path; from b import VALUE", "mine/lib/b.py"),
        ("mine.a:A", "from .b import VALUE", "mine/b.py"),
        ("mine.a:A", "from b import VALUE", "b.py"),
    ],
)
def test_a_file_beside_a_class_is_imported_watched_and_copied(tmp_path, code, statement, helper):
    write(tmp_path, {"mine/a.py": f"{statement}\nclass A:\n  value = VALUE", helper: "VALUE = 1"})
    first = UserClass(code, {})
    first.copy_to(tmp_path / "kept")
    assert first.load(object).value == 1

    write(tmp_path, {helper: "VALUE = 2"})
    assert UserClass(code, {}).hash != first.hash
    assert UserClass(code, {}).load(object).value == 2
    (tmp_path / helper).unlink()
    kept = UserClass(code, {}, tmp_path / "kept", copy=True)
    assert (kept.own_hash, kept.load(object).value) == (first.own_hash, 1)
    assert not {"b", "models", "mine", "parts"} & set(sys.modules)


def test_a_syntax_error_names_its_line(tmp_path):
    write(tmp_path, {"a.py": "import b\nclass A: ...", "b.py": "\nVALUE = = 1"})
    with pytest.raises(SettingsError, match=r"b\.py, line 2"):
        UserClass("a.py:A", {})


def test_a_misspelt_class_is_refused_without_importing_it(tmp_path):
    write(tmp_path, {"a.py": "import absent\nclass A: ..."})
    assert named_class("a.py:A").name == "A"
    with pytest.raises(SettingsError, match="has no B"):
        named_class("a.py:B")


def test_an_installed_library_wins_over_a_file_of_its_name(tmp_path):
    source = "import yaml\nclass A:\n  value = yaml.safe_load('1')"
    write(tmp_path, {"mine/a.py": source, "mine/yaml.py": "class Wrapper: ..."})
    assert UserClass("mine/a.py:A", {}).load(object).value == 1


def test_a_package_on_the_path_is_watched_and_keeps_its_own_name(tmp_path, monkeypatch):
    source = "import kit_on_path\nclass A:\n  value = kit_on_path"
    write(tmp_path, {"a.py": source, "lib/kit_on_path/__init__.py": "VALUE = 1"})
    monkeypatch.syspath_prepend(tmp_path / "lib")
    first = UserClass("a.py:A", {})
    assert first.load(object).value is sys.modules.pop("kit_on_path")
    write(tmp_path, {"lib/kit_on_path/__init__.py": "VALUE = 2"})
    assert UserClass("a.py:A", {}).own_hash != first.own_hash


def test_what_a_class_has_pickled_opens_with_its_copy(tmp_path):
    write(tmp_path, {"a.py": "class A: ..."})
    (first := UserClass("a.py:A", {})).copy_to(tmp_path / "kept")
    saved = pickle.dumps(first.load(object)())
    for name in [name for name in sys.modules if name.startswith("affectflow_user_")]:
        del sys.modules[name]
    kept = UserClass("a.py:A", {}, tmp_path / "kept", copy=True).load(object)
    assert type(pickle.loads(saved)) is kept


@pytest.mark.parametrize(
    ("value", "watched", "copied"),
    [
        ("data/lexicon", True, True),
        ("data/", True, True),
        ("data", True, False),
        ("logs/data", False, False),
        (".", False, False),
        ("", False, False),
    ],
)
def test_a_folder_in_options(tmp_path, value, watched, copied):
    files = dict.fromkeys(["data/lexicon/a.txt", "logs/data/a.txt"], "one")
    write(tmp_path, {"a.py": "class A: ...", **files})
    first = UserClass("a.py:A", {"folder": value})
    before = first.own_hash
    first.copy_to(tmp_path / "kept")
    write(tmp_path, dict.fromkeys(files, "two"))
    assert (UserClass("a.py:A", {"folder": value}).own_hash != before) == watched
    kept = UserClass("a.py:A", {"folder": value}, tmp_path / "kept", copy=True).options["folder"]
    assert kept == (str(tmp_path / "kept" / value) if copied else value)
    assert [f.read_text() for f in tmp_path.glob("kept/**/a.txt")] == ["one"] * copied
