"""A small study of a user's own: WAV clips, extractors that need no torch, and a model.

`Study` holds all that defines it, so that the same project can be written anew at any time.
"""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import yaml

import affectflow
import miniatures
from projects import Project

# As root, a process reads any file unless it gives up the right to.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)

CODE = {
    "code/spectrum.py": """
import numpy as np
from helpers.scales import compress

from affectflow import Extractor


class Spectrum(Extractor):
    needs_gpu = False

    def load(self, weights):
        self.edges = np.loadtxt(self.settings["edges"], int)

    def encode(self, inputs):
        powers = (np.abs(np.fft.rfft(sound, 16000)) ** 2 for sound in inputs)
        return [compress(np.add.reduceat(power, self.edges)) for power in powers]
""",
    "code/helpers/__init__.py": "",
    "code/helpers/scales.py": """
import numpy as np

from .constants import FLOOR


def compress(power):
    return np.log(power + FLOOR)
""",
    "code/helpers/constants.py": "FLOOR = 1e-6\n",
    "edges.txt": "0 150 250 400 800 1600 3200\n",
    "code/words.py": """
import json

import numpy as np

from affectflow import Extractor


class Words(Extractor):
    \"""How often an utterance's words went with each class in train.\"""

    def load(self, weights):
        self.counts = json.loads((weights / "counts.json").read_text()) if weights else {}

    def fit(self, train, dev):
        for turn, label in zip(train.inputs, train.kind.indicators(train.labels), strict=True):
            for word in turn.text.split():
                self.counts[word] = np.add(self.counts.get(word, 0), label).tolist()

    def save(self, folder):
        (folder / "counts.json").write_text(json.dumps(self.counts))

    def encode(self, inputs):
        known = ([self.counts.get(word, [0] * 3) for word in t.text.split()] for t in inputs)
        return [np.log(np.sum(rows, 0) + 2) for rows in known]
""",
    "code/tint.py": """
import numpy as np

from affectflow import Extractor


class Tint(Extractor):
    needs_faces = True

    def encode(self, inputs):
        return [self.tint(frames, boxes) for frames, boxes in inputs]

    def tint(self, frames, boxes):
        faces = [frames[i][top:bottom, left:right] for i, left, top, right, bottom in boxes]
        return np.array([len(faces), *np.mean([face.mean((0, 1)) for face in faces], 0)])
""",
    "code/joined.py": """
from gains import GAIN
from torch import nn

from affectflow import Model, Output


class Joined(Model):
    def __init__(self, widths, tasks):
        super().__init__(widths, tasks)
        self.head = nn.Linear(sum(widths.values()), tasks["emotion"].classes)

    def forward(self, batch):
        return Output({"emotion": GAIN * self.head(batch.joined(self.widths))})
""",
    "code/gains.py": "GAIN = 1.0\n",
}


def settings():
    training = {"text": "words", "audio": "spectrum", "video": "tint", "epochs": 8, "lr": 0.1}
    return {
        "seeds": [0],
        "precision": "fp32",
        "max_unreadable": 0.5,
        "extractors": {
            "spectrum": {
                "class": "code/spectrum.py:Spectrum",
                "modality": "audio",
                "options": {"edges": "edges.txt"},
            },
            "words": {"class": "code/words.py:Words", "modality": "text"},
            "tint": {"class": "code/tint.py:Tint", "modality": "video"},
        },
        "models": {
            "linear": {**training, "modalities": ["audio"], "batch_size": 4},
            "joined": {**training, "class": "code/joined.py:Joined"},
        },
    }


def row(index, split, video=False):
    mood = miniatures.MOODS[index % 3]
    return {
        "id": f"u{index}",
        "split": split,
        "dialogue": f"d{index // 3}",
        "text": f"{miniatures.WORDS[mood]} {index % 4}",
        "audio": f"u{index}.wav",
        "video": f"u{index}.mp4" * video,
        "emotion": mood,
    }


@dataclass
class Study:
    rows: list
    clips: dict  # by file name: the mood and the seed that make it, or None for a broken file
    locked: set = field(default_factory=set)  # the clips that may not be read
    code: dict = field(default_factory=lambda: dict(CODE))
    settings: dict = field(default_factory=settings)

    @classmethod
    def new(cls, video=False):
        """18 / 6 / 6 utterances in which sound and words both give the label away."""
        splits = ["train"] * 18 + ["dev"] * 6 + ["test"] * 6
        rows = [row(i, split, video and i % 2 == 0) for i, split in enumerate(splits)]
        named = ((i, r, r[m]) for i, r in enumerate(rows) for m in ("audio", "video") if r[m])
        return cls(rows, {name: (r["emotion"], i) for i, r, name in named})

    def write(self, path):
        project = Project(path)
        project.prefix = AS_A_USER
        for name in self.clips:
            self.write_clip(project, name)
        self.write_texts(project)
        return project

    def write_clip(self, project, name):
        path = project.path / "raw/talks" / name
        path.unlink(missing_ok=True)
        if self.clips[name]:
            # Snakemake compares small files by content itself, so the sound must pass 1 MB.
            miniatures.write_clip(path, *self.clips[name], 1.4 if path.suffix == ".wav" else 0.6)
        else:
            path.write_bytes(bytes(4000))
        path.chmod(0 if name in self.locked else 0o644)

    def write_texts(self, project):
        """The table, the settings and the code."""
        miniatures.write_table(project.path / "raw/talks/utterances.csv", self.rows)
        (project.path / "config/config.yaml").write_text(yaml.safe_dump(self.settings))
        for name, text in self.code.items():
            (project.path / name).parent.mkdir(exist_ok=True)
            (project.path / name).write_text(text)


def swap(a, b):
    """As three `mv` commands do."""
    spare = a.rename(a.with_name("spare"))
    b.rename(a)
    spare.rename(b)


def edit_package(project, file, old, new):
    """Have a project run from a copy of the package in which one file differs."""
    copy = project.path.parent / "package"
    if not copy.exists():
        shutil.copytree(Path(affectflow.__file__).parent, copy / "affectflow")
    text = (path := copy / "affectflow" / file).read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    project.env["PYTHONPATH"] = str(copy)
