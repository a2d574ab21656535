import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from corpora_kit import contents, load, reader, real, tar

import miniatures
from affectflow.pipeline.corpora.archive import unpack
from affectflow.pipeline.corpora.check import audit, describe, extra_files
from affectflow.pipeline.corpora.readers.meld import FOLDERS
from affectflow.pipeline.errors import CorpusError

ROOT = Path("raw/meld")
TEST = "raw/meld/output_repeated_splits_test"


def by_id(corpus):
    return {row.id: row for row in corpus.utterances}


def download():
    """The members of MELD.Raw.tar.gz, from a miniature in plain/."""
    miniatures.meld(Path("plain"))
    files = contents(Path("plain"))
    outer = {name: files[name] for name in ("dev_sent_emo.csv", "test_sent_emo.csv")}
    for split, folder in FOLDERS.items():
        inner = {n: data for n, data in files.items() if n.startswith((folder, split))}
        outer[f"{split}.tar.gz"] = tar({n: d for n, d in inner.items() if n not in outer})
    ROOT.mkdir(parents=True)
    return {f"MELD.Raw/{name}": data for name, data in (outer | {"README.txt": b"Hi"}).items()}


def test_the_real_tables_and_clips():
    ROOT.mkdir(parents=True)
    (ROOT / "tables").symlink_to(real("meld"))
    (ROOT / "clips").symlink_to(real("meld-clips"))
    corpus = load("meld")
    found, rows = audit(corpus), by_id(corpus)
    assert [(c["utterances"], c["dialogues"]) for c in found.counts.values()] == [
        (9989, 1038),
        (1109, 114),
        (2610, 280),
    ]
    assert list(found.labels["emotion"]["test"].values()) == [1256, 281, 50, 208, 402, 68, 345]
    assert re.search(r"with video +2 +24 +13\n", describe(corpus))
    assert rows["dev_dia29_utt4"].video != rows["test_dia29_utt4"].video
    assert round(rows["test_dia38_utt4"].seconds) == 305
    assert corpus.protocol.comparable


def test_reading_imports_no_heavy_library():
    miniatures.meld(ROOT)
    code = (
        "import sys; from affectflow.pipeline import corpora as c; "
        "demo, meld = (c.open_reader(n, c.reader_settings(n, {})()) for n in ('demo', 'meld')); "
        "meld.archives(); c.read(meld); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "numpy", "av", "openpyxl", "sklearn"} & set(modules)


def test_text_is_repaired_and_numbers_sort_without_invented_rows():
    miniatures.meld(ROOT)
    corpus = load("meld")
    assert [row.id for row in corpus.utterances[:5]] == [
        f"train_dia{name}" for name in ("7_utt0", "59_utt0", "59_utt2", "59_utt10", "61_utt1")
    ]
    assert all(row.text.startswith("It’s late… ") for row in corpus.utterances)
    assert {row.seconds for row in corpus.utterances} == {0.6}
    assert Counter(row.split for row in corpus.utterances) == {"train": 16, "dev": 6, "test": 6}
    assert corpus.caveats[0] == "A subset: 28 of MELD's 13,708 utterances."
    assert not corpus.protocol.comparable


def test_rows_with_absent_or_broken_clips_are_kept():
    miniatures.meld(ROOT)
    (ROOT / "dev_splits_complete/dia1_utt1.mp4").unlink()
    shutil.rmtree(TEST)
    corpus = load("meld")
    rows = by_id(corpus)
    assert len(rows) == 28
    assert rows["dev_dia1_utt1"].audio.path == "raw/meld/dev_splits_complete/dia1_utt1.mp4"
    assert rows["test_dia0_utt0"].video.path == f"{TEST}/dia0_utt0.mp4"
    assert "train_dia125_utt3" in corpus.notes[0]


@pytest.mark.parametrize(
    ("cuts", "used", "spare"),
    [("plain", "", "final_videos_test"), ("corrected", "final_videos_test", "")],
)
def test_a_setting_picks_the_cut_and_extra_files_are_counted(cuts, used, spare):
    miniatures.meld(ROOT)
    corpus = load("meld2", reader="meld", path="raw/meld", test_cuts=cuts)
    assert by_id(corpus)["test_dia1_utt0"].video.path == f"{TEST}/{used}dia1_utt0.mp4"
    assert "2 media file(s) that no row names" in describe(corpus)
    assert set(extra_files(ROOT, {row.video.path for row in corpus.utterances})) == {
        f"{TEST}/{spare}dia1_utt0.mp4",
        f"{TEST}/dia9_utt0.mp4",
    }
    assert corpus.protocol.test_cuts == cuts
    assert any("cut wrongly" in caveat for caveat in corpus.caveats) == (cuts == "plain")


def test_the_corrected_cuts_are_the_default_and_their_absence_is_a_caveat():
    miniatures.meld(ROOT)
    corrected = f"{TEST}/final_videos_testdia1_utt0.mp4"
    assert by_id(load("meld"))["test_dia1_utt0"].video.path == corrected
    Path(corrected).unlink()
    assert any("no final_videos_test* clips" in caveat for caveat in load("meld").caveats)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",joy,", ",glee,", "2 rows with an unusable `emotion`.*row 2, 'glee'"),
        (",0,1,3,7", ",0,0,3,7", "duplicate id.*row 3"),
        ("Speaker", "Who", "lacks the column `Speaker`"),
    ],
)
def test_a_bad_table_names_file_and_row(old, new, message):
    miniatures.meld(ROOT)
    path = ROOT / "dev_sent_emo.csv"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(CorpusError, match=f"dev_sent_emo.csv.*{message}"):
        load("meld")


def test_tasks_can_be_chosen():
    miniatures.meld(ROOT)
    corpus = load("meld", tasks=["sentiment"])
    assert list(corpus.tasks) == list(corpus.utterances[0].labels) == ["sentiment"]


@pytest.mark.parametrize("layout", ["packed", "outer unpacked", "train unpacked"])
def test_archives_give_the_unpacked_corpus(layout):
    members = download()
    if layout == "packed":
        (ROOT / "MELD.Raw.tar.gz").write_bytes(tar(members))
    else:
        (ROOT / "MELD.Raw").mkdir()
        for name, data in members.items():
            (ROOT / name).write_bytes(data)
    if layout == "train unpacked":
        shutil.unpack_archive(ROOT / "MELD.Raw/train.tar.gz", ROOT / "MELD.Raw/train")
    before = contents(ROOT)
    archives = reader("meld", path=str(ROOT.resolve())).archives()
    assert all(path.is_relative_to(ROOT) for path in archives)
    assert len(archives) == {"packed": 1, "outer unpacked": 3}.get(layout, 2)

    def summary(corpus):
        return [(r.id, r.text, Path(r.video.path).read_bytes()) for r in corpus.utterances]

    assert summary(load("meld")) == summary(load("meld", path="plain"))
    assert contents(ROOT) == before
    made = [path for path in Path("work").rglob("*") if path.is_file()]
    assert made
    assert not [p for p in made if p.name.startswith("._") or p.suffix in (".gz", ".txt")]


def test_an_unpacked_corpus_ignores_its_archive():
    miniatures.meld(ROOT)
    (ROOT / "MELD.Raw.tar.gz").touch()
    assert reader("meld").archives() == []


@pytest.mark.parametrize("kept", [0, 0.5, 0.9999])
def test_a_truncated_download_is_explained(kept):
    data = tar(download())
    (ROOT / "MELD.Raw.tar.gz").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(CorpusError, match=r"MELD.Raw.tar.gz is cut short"):
        load("meld")


def test_a_plain_tar_cut_between_members_is_explained():
    Path("a.tar").write_bytes(tar({"a": b"1", "b": b"2"}, "w")[:1024])
    with pytest.raises(CorpusError, match="cut short"):
        unpack([Path("a.tar")], Path("out"), ".", 1)


@pytest.mark.parametrize("name", ["../escaped", "{project}/escaped"])
def test_an_archive_cannot_write_outside_its_folder(name):
    Path("a.tar.gz").write_bytes(tar({"in.tar.gz": tar({name.format(project=Path.cwd()): b"x"})}))
    with pytest.raises(CorpusError, match="outside its folder"):
        unpack([Path("a.tar.gz")], Path("out"), ".", 1)
    assert not Path("escaped").exists()


def test_unpacking_stops_at_the_size_limit():
    Path("a.tar.gz").write_bytes(tar({"small": bytes(10), "large": bytes(2000)}))
    with pytest.raises(CorpusError, match="max_archive_gb"):
        unpack([Path("a.tar.gz")], Path("out"), ".", 1e-6)
    assert list(contents(Path("out"))) == ["small"]
