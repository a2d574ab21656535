import shutil
from collections import Counter
from pathlib import Path

import pytest
from corpora_kit import load, reader, real

import miniatures
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.readers.mceiu import TASKS
from affectflow.pipeline.errors import CorpusError, SettingsError

ROOT = Path("raw/mceiu-en")


def test_the_real_label_spellings_are_known():
    lines = (real("mceiu") / "meiju_track2_english_valid.txt").read_text().splitlines()
    _, emotions, intents = zip(*map(str.split, lines), strict=True)
    assert set(emotions) == set(TASKS["emotion"])
    assert set(intents) == set(TASKS["intent"]) - {"sympathizing"}


def test_a_split_is_drawn_by_dialogue_and_saved():
    miniatures.mceiu_en(ROOT)
    corpus = load("mceiu-en")
    dialogues = dict.fromkeys((row.dialogue, row.split) for row in corpus.utterances)
    assert [name for name, _ in dialogues] == [f"dia_{n}" for n in range(1, 11)]
    assert Counter(split for _, split in dialogues) == {"train": 7, "dev": 1, "test": 2}
    assert corpus.utterances[0].labels == {"emotion": ("neutral",), "intent": ("questioning",)}
    assert all(Path(row.video.path).is_file() for row in corpus.utterances)
    assert "not comparable" in corpus.caveats[-1]
    splits.save(corpus)
    assert len(Path("splits/mceiu-en.csv").read_text().splitlines()) == 31


def test_the_real_tables_shape_is_read_without_a_doubt():
    miniatures.mceiu_en(ROOT)
    lines = (ROOT / "EnglishDialogues.csv").read_text("utf-8").splitlines()
    assert [lines[row].count(",") for row in (0, 9, 10)] == [12, 12, 12]
    corpus = reader("mceiu-en").read()
    assert (len(corpus.utterances), corpus.notes) == (30, [])
    assert corpus.caveats == ["A subset: 30 of MC-EIU's 45,009 utterances."]
    assert corpus.utterances[4].text.count(",") == 5
    assert {row.seconds for row in corpus.utterances} == {0.6}


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [("mceiu-zh", "split_file", "split.csv"), ("own", "split_file", "a"), ("own", "dev", "cosmic")],
)
def test_a_split_setting_that_a_users_table_would_ignore_is_refused(name, key, value):
    rows = [{"text": f"word {i}", "emotion": "ab"[i % 2]} for i in range(20)]
    miniatures.write_table(Path("raw", name, "utterances.csv"), rows)
    with pytest.raises(SettingsError, match=key):
        load(name, **{key: value})


def test_a_users_split_file():
    miniatures.mceiu_en(ROOT)
    path = ROOT / "split.csv"
    path.write_text("Dia_No,split\n1,test\n2,val\n" + "".join(f"{n},train\n" for n in range(3, 11)))
    corpus = load("mceiu-en", split_file="split.csv")
    assert [row.split for row in corpus.utterances[::3]] == ["test", "dev", *["train"] * 8]
    assert not corpus.protocol.comparable
    path.write_text(path.read_text() + "1,train\n")
    with pytest.raises(CorpusError, match=r"split.csv.*another split.*row 12"):
        load("mceiu-en", split_file="split.csv")


def test_zips_are_unpacked_beside_loose_clips_unless_already_unpacked():
    miniatures.mceiu_en(ROOT)
    miniatures.zip_folder(ROOT / "Dialogues_1")
    paths = [Path(row.video.path) for row in load("mceiu-en").utterances]
    assert Counter(path.parts[0] for path in paths if path.is_file()) == {"work": 15, "raw": 15}
    with pytest.raises(CorpusError, match="max_archive_gb"):
        load("mceiu-en", max_archive_gb=1e-6)
    shutil.unpack_archive(ROOT / "Dialogues_1.zip", ROOT)
    assert reader("mceiu-en").archives() == []
    (ROOT / "Dialogues_1.zip").write_bytes((ROOT / "Dialogues_1.zip").read_bytes()[:5000])
    with pytest.raises(CorpusError, match=r"Dialogues_1.zip is cut short"):
        load("mceiu-en")


def test_missing_clips_point_to_the_rar():
    miniatures.mceiu_en(ROOT)
    shutil.rmtree(ROOT / "Dialogues_2")
    (ROOT / "English_Dialogues_3.rar").touch()
    (note,) = load("mceiu-en").notes
    assert note.startswith("15 rows have no clip")
    assert "English_Dialogues_3.rar" in note


def test_mandarin_by_its_only_table_a_column_map_or_a_users_table():
    root = Path("raw/mceiu-zh")
    miniatures.mceiu_zh(root)
    rows = load("mceiu-zh").utterances
    assert rows[0].text == "我看到那扇门了 0"
    table = (root / "中文对话.csv").read_text("utf-8")
    (root / "other.csv").write_text(table.replace("Subtitle", "台词"), "utf-8")
    assert load("mceiu-zh", table="other.csv", columns={"Subtitle": "台词"}).utterances == rows
    miniatures.own(root)
    assert load("mceiu-zh").utterances[0].id == "talk0-0"
