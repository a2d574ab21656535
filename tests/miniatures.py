"""Tiny corpora in each real layout, quirks included. All words and media are generated."""

import csv
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from affectflow.pipeline.corpora.readers.synthetic import MANNERS, SIDE, face, voice, write_media

MOODS = ("neutral", "happy", "angry")
WORDS = {"neutral": "I see the door", "happy": "What a lovely day", "angry": "Stop that now"}
MANDARIN = {"neutral": "我看到那扇门了", "happy": "今天真是太开心了", "angry": "你马上给我停下"}
APPLE_STUB = b"\0\5\26\7" + bytes(208)
NTSC = Fraction(30000, 1001)


def write_table(
    path: Path, rows: Sequence[Mapping[str, object]], encoding: str = "utf-8", separator: str = ","
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)


@cache
def _face(mood: str, person: int = 0, shift: int = 0) -> Image.Image:
    return face(MANNERS[mood], person, shift)


@cache
def _media(suffix: str, mood: str, seed: int, seconds: float) -> bytes:
    frames = [_face(mood, seed % 4, seed // 4 % 9 - 4)] * round(5 * seconds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"clip{suffix}")
        sound = voice(MANNERS[mood], seconds, seed=seed)
        write_media(path, [] if suffix == ".wav" else frames, sound)
        return path.read_bytes()


def write_clip(path: Path, mood: str, seed: int, seconds: float = 0.6) -> None:
    """A WAV, or a video with a face and sound."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_media(path.suffix, mood, seed, seconds))


def pair(left: Image.Image, right: Image.Image) -> Image.Image:
    """Two pictures side by side, between black bands."""
    image = Image.new("RGB", (2 * SIDE, SIDE + 32))
    image.paste(left, (0, 16))
    image.paste(right, (SIDE, 16))
    return image


def meld(folder: Path) -> None:
    """16 / 6 / 6 utterances. The clip of train_dia125_utt3 does not open."""
    layout = {
        "train": ("train_splits", {125: range(5), 59: (0, 2, 10), 61: range(1, 8), 7: (0,)}),
        "dev": ("dev_splits_complete", {0: range(3), 1: range(3)}),
        "test": ("output_repeated_splits_test", {0: range(3), 1: range(3)}),
    }
    labels = {
        "neutral": ("neutral", "neutral"),
        "happy": ("joy", "positive"),
        "angry": ("anger", "negative"),
    }
    count = 0
    for split, (clips, dialogues) in layout.items():
        rows = []
        for dialogue, turns in dialogues.items():
            for turn in turns:
                mood, count = MOODS[count % 3], count + 1
                rows.append(
                    {
                        "Sr No.": 2 * count,
                        "Utterance": f"It\x92s late\x85 {WORDS[mood]}, {count}",
                        "Speaker": ("Ada", "Ben", "Ada and Ben", "All")[turn % 4],
                        "Emotion": labels[mood][0],
                        "Sentiment": labels[mood][1],
                        "Dialogue_ID": dialogue,
                        "Utterance_ID": turn,
                        "Season": 3,
                        "Episode": 7,
                        "StartTime": f"00:04:{count:02},100",
                        "EndTime": f"0:04:{count:02},70",
                    }
                )
                write_clip(folder / clips / f"dia{dialogue}_utt{turn}.mp4", mood, count)
        write_table(folder / f"{split}_sent_emo.csv", rows)
    broken = folder / "train_splits/dia125_utt3.mp4"
    broken.write_bytes(broken.read_bytes()[:48] + bytes(4000))
    test = folder / "output_repeated_splits_test"
    write_clip(test / "final_videos_testdia1_utt0.mp4", "happy", 0, seconds=0.4)
    write_clip(test / "dia9_utt0.mp4", "neutral", 0)
    (test / "._dia1_utt0.mp4").write_bytes(APPLE_STUB)


def iemocap_dialogue(folder: Path, dialogue: str, turns: Iterable[tuple[str, str]]) -> Path:
    """Write the labels and text of turns such as ("F000", "neu"), and return the Session's folder.

    Turn n spans 0.6 s from 0.6 n, and is transcribed in the order given.
    """
    session = folder / f"IEMOCAP_full_release/Session{dialogue[4]}"
    spoken, rated = [], []
    for index, (turn, code) in enumerate(turns):
        id_, start, end = f"{dialogue}_{turn}", 0.6 * index, 0.6 * index + 0.6
        words = WORDS[_iemocap_mood(code)]
        spoken.append(f"{id_} [{start:08.4f}-{end:08.4f}]: [LAUGHTER] {words} {index}.")
        rated.append(
            (
                id_,
                f"[{start:.4f} - {end:.4f}]\t{id_}\t{code}\t[3.0000, 2.5000, 2.0000]\n"
                "C-E2:\tNeutral; Frustration;\t(a comment)\nA-E3:\tval 3; act 2; dom  2;\t()\n",
            )
        )
    spoken[1:1] = ["M: Hm.", f"{dialogue}_MXX0 [000.5000-000.7000]: [BREATHING]"]
    header = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n"
    for name, lines in {
        f"transcriptions/{dialogue}.txt": spoken,
        f"EmoEvaluation/{dialogue}.txt": [header, *(block for _, block in sorted(rated))],
        f"EmoEvaluation/Categorical/{dialogue}_e2_cat.txt": [f"{dialogue}_F000 :Neutral state;"],
    }.items():
        path = session / "dialog" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
    (session / f"dialog/EmoEvaluation/._{dialogue}.txt").write_bytes(APPLE_STUB)
    return session


def _iemocap_mood(code: str) -> str:
    return {"hap": "happy", "exc": "happy", "ang": "angry", "fru": "angry"}.get(code, "neutral")


def iemocap(folder: Path) -> None:
    """16 / 5 / 5 utterances in the conventional set, over all five Sessions."""
    dialogues = (
        "Ses01F_impro03", "Ses02M_script01_1", "Ses03M_impro08a",
        "Ses04F_impro01", "Ses05M_script01_1b",
    )  # fmt: skip
    for number, dialogue in enumerate(dialogues):
        # F007 is one of the unagreed utterances that count as happy, in Ses01F_impro03 alone.
        codes = ("neu", "hap", "ang", "fru", "exc", "xxx")
        turns = list(zip(("M000", "F000", "M001", "F001", "M002", "F007"), codes, strict=True))
        session = iemocap_dialogue(folder, dialogue, turns)
        frames = []
        for index, (turn, code) in enumerate(turns):
            mood = _iemocap_mood(code)
            wav = session / f"sentences/wav/{dialogue}/{dialogue}_{turn}.wav"
            write_clip(wav, mood, 6 * number + index)
            sides = (_face(mood, number), _face("neutral", number + 1))
            frames += [pair(*(sides if turn[0] == dialogue[5] else sides[::-1]))] * 3
        write_media(session / f"dialog/avi/DivX/{dialogue}.avi", frames, fps=NTSC / 6)


def _mceiu(folder: Path, table: str, words: Mapping[str, str]) -> None:
    rows = []
    for index in range(30):
        (dialogue, turn), mood = divmod(index, 3), MOODS[(index + index // 3) % 3]
        emotion = {"angry": "anger"}.get(mood, mood)
        rows.append(
            {
                "Sr_No": index + 1,
                "Subtitle": f"{words[mood]} {index}" + ", no" * 5 * (index == 4),
                "Script": f"{words[mood]}{', no' * 5 * (index == 4)}\n",
                "Dia_No": dialogue + 1,
                "Utt_No": turn,
                "video_name": "老友记",
                "Season": 2,
                "Episode": 5,
                "Begin_timestamp": f"00:03:{index:02},200",
                "End_timestamp": f"00:03:{index:02},800",
                "emotion": f"{emotion.title()} " if index % 7 == 0 else emotion,
                "intent": ("questioning", "agreeing", "neutral")[turn],
                "speaker": turn % 2,
            }
        )
        clips = folder / f"Dialogues_{1 + dialogue // 5}/videos"
        write_clip(clips / f"dia_{dialogue + 1}_utt_{turn}.mp4", mood, index)
    write_table(folder / table, rows, encoding="utf-8-sig")


def mceiu_en(folder: Path) -> None:
    """Ten dialogues of three utterances with no split, and clips in nested folders.

    Each `Script` ends in a line break. One row has ten commas in its texts, so that both of its
    lines hold as many commas as the header.
    """
    _mceiu(folder, "EnglishDialogues.csv", WORDS)


def mceiu_zh(folder: Path) -> None:
    """The English layout with Mandarin text, under a table name that the reader does not know."""
    _mceiu(folder, "中文对话.csv", MANDARIN)


def zip_folder(folder: Path) -> None:
    """Replace a folder by a zip file of it, as MC-EIU's clips are published."""
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder.parent))
    shutil.rmtree(folder)


def mine(folder: Path) -> None:
    """20 / 6 / 6 posts as the authors' code reads them: an id is a row in each file of features.

    Every fourth post has a video, and every second an image. The audio file is a pickle inside.
    """
    random = np.random.default_rng(0)
    ids = random.permutation(32).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    for split, part in (("train", ids[:20]), ("dev", ids[20:26]), ("test", ids[26:])):
        posts = [
            {"id": str(id_), "type": 1, "emotion": id_ % 3, "goal": [id_ % 3, 20][: 1 + id_ % 2]}
            for id_ in part
        ]
        (folder / f"{split}_new_update.json").write_text(json.dumps(posts))
    rows = np.arange(32)[:, None]
    for kind, width, every in (("text", 16, 1), ("audio", 8, 3), ("video", 8, 4), ("image", 12, 2)):
        features = (random.normal(size=(32, width)) + rows % 3) * (rows % every == 0)
        kept = features.astype(object if kind == "audio" else np.float32)
        np.save(folder / f"{kind}_feats_final.npy", kept)


def mine_as_table(folder: Path) -> None:
    """20 / 6 / 6 posts as features, with integer labels, several intents and absent modalities."""
    random = np.random.default_rng(0)
    ids = np.array([f"sports_{1_400_000_000_000_000_000 + index}" for index in range(32)])
    emotions = np.arange(32) % 3
    rows = [
        {
            "id": id_,
            "split": "train" if index < 20 else "dev" if index < 26 else "test",
            "emotion": emotions[index],
            "intent": f"{emotions[index]}|3" if index % 2 else emotions[index],
        }
        for index, id_ in enumerate(ids)
    ]
    write_table(folder / "utterances.csv", rows)
    text, audio, video = (
        (random.normal(size=(32, *shape)) + emotions[:, None, None]).astype(np.float32)
        for shape in ((5, 16), (1, 8), (3, 12))
    )
    text[::2, 3:] = 0  # padding
    text[5] = video[1::4] = 0  # absent
    (folder / "features").mkdir(exist_ok=True)
    np.savez(folder / "features/text.npz", ids=ids, features=text)
    np.savez(folder / "features/audio.npz", ids=ids[::2], features=audio[::2, 0])
    np.savez(folder / "features/video.npz", ids=ids, features=video)


def own(folder: Path) -> None:
    """16 / 8 / 8 rows as Excel saves them in Europe; one in train is context only.

    They include spans of a recording of two people, a WAV, an image, and a row without media.
    """
    rows = []
    for index in range(32):
        (dialogue, turn), mood = divmod(index, 4), MOODS[index % 3]
        split = "train" if dialogue < 4 else "val" if dialogue < 6 else "Test"
        row = {
            "ID": f"talk{dialogue}-{turn}",
            "Split": split,
            "Dialogue": f"talk{dialogue}",
            "Speaker": ("Zoë", "Ben", "Cleo", "Dan", "Eve", "Finn", "Gia", "Hugo")[
                dialogue // 2 * 2 + turn % 2
            ],
            "Text": "NA" if index == 6 else f'{WORDS[mood]}; "really", {index}',
            **dict.fromkeys(("Audio", "Video", "Image", "Start", "End", "Crop"), ""),
            "Emotion": "" if index == 5 else mood.title() if index % 5 == 0 else mood,
            "Intent": "" if index == 5 else ("ask", "tell")[turn % 2],
        }
        if dialogue == 0:
            row |= {"Video": "media/it's a talk.mp4", "Crop": ("left", "right")[turn % 2]}
            row |= {"Start": f"{0.6 * turn:.1f}".replace(".", ",")}
            row |= {"End": f"0:{0.6 * turn + 0.6:04.1f}"}
        elif index == 8:
            row |= {"Audio": "media/голос.wav", "Image": "media/still.png"}
            write_clip(folder / row["Audio"], mood, index)
            _face(mood).save(folder / row["Image"])
        elif index != 9:
            row["Video"] = f"media\\clip {index}.mp4"
            write_clip(folder / f"media/clip {index}.mp4", mood, index)
        rows.append(row)
    moods = [MOODS[turn % 3] for turn in range(4)]
    write_media(
        folder / "media/it's a talk.mp4",
        [pair(_face(mood, 0), _face(mood, 1)) for mood in moods for _ in range(3)],
        np.concatenate([voice(MANNERS[mood], 0.6) for mood in moods]),
    )
    write_table(folder / "utterances.csv", rows, encoding="utf-8-sig", separator=";")
