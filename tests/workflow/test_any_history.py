"""Whatever happened to a project, its results are those of a new one, and no work is redone.

`Ledger` says which jobs may run. It knows only what each stage reads, and nothing of the keys.
"""

import json
import os
import random
import re
import shutil
import signal
import time

import pytest
from workflow_kit import Study, row, swap

import miniatures
from affectflow.pipeline.features.store import Store
from projects import FULL, wait_until

EXTRACTORS = ("spectrum", "words", "tint")
TARGETS = ["results/talks_linear.json", "results/talks_joined.json"]
TARGETS += [f"features/talks/{name}.json" for name in EXTRACTORS]
# By a job's title: its rule, and the jobs that it reads
JOBS = {
    "sound": ("sound", []),
    "frames": ("frames", []),
    "faces": ("faces", ["frames"]),
    "spectrum": ("cpu_features", ["sound"]),
    "tint": ("video_features", ["frames", "faces"]),
    "fitting words": ("finetune", []),
    "words": ("text_features", ["fitting words"]),
    "training linear": ("train", ["spectrum"]),
    "training joined": ("train", list(EXTRACTORS)),
}


class Ledger:
    """Which jobs have run, on which state of what they read."""

    def __init__(self):
        self.made = set()

    def identities(self, study):
        def code(*names):
            return [re.sub(r"#.*\n", "", study.code[name]) for name in names]

        def clips(modality):
            names = {r["id"]: r[modality] for r in study.rows if r[modality]}
            return {i: "locked" if n in study.locked else study.clips[n] for i, n in names.items()}

        learnt = [r for r in study.rows if r["split"] != "test"]
        labels = [[r["id"] for r in study.rows], [r["emotion"] for r in learnt]]
        reads = {
            "sound": clips("audio"),
            "frames": [clips("video"), study.settings.get("video")],
            "faces": [],
            "spectrum": code("code/helpers/constants.py", "edges.txt"),
            "tint": [],
            "fitting words": [(r["text"], r["emotion"]) for r in learnt],
            "words": [r["text"] for r in study.rows],
            "training linear": [labels, study.settings["models"]["linear"]],
            "training joined": [labels, study.settings["models"]["joined"], code("code/gains.py")],
        }
        found = {}
        for job, (_, inputs) in JOBS.items():
            found[job] = json.dumps([job, reads[job], [found[name] for name in inputs]])
        return found

    def may_run(self, study, forced):
        """What is absent or forced, and all that reads it. Decoding again disturbs nothing."""
        ids, due, disturbing = self.identities(study), set(), set()
        for job, (rule, inputs) in JOBS.items():
            if ids[job] not in self.made or rule in forced or disturbing & set(inputs):
                due.add(job)
                disturbing |= {job} if inputs or rule in [*forced, "finetune"] else set()
        return due

    def record(self, study, output):
        """Returns the jobs that began. One that did not finish has lost its output."""
        titles = dict(re.findall(r"^Job (\d+): talks: (.*)$", output, re.MULTILINE))
        done, ids = re.findall(r"Finished jobid: (\d+)", output), self.identities(study)
        self.made -= {ids[job] for job in titles.values()}
        self.made |= {ids[titles[number]] for number in done if number in titles}
        return set(titles.values())

    def forget(self, rules):
        self.made = {one for one in self.made if JOBS[json.loads(one)[0]][0] not in rules}

    def keep_only(self, study):
        self.made &= set(self.identities(study).values())


RULES = sorted({rule for rule, _ in JOBS.values()})


class History:
    """Each `do_` method makes one kind of change, to the study and to its project alike."""

    def __init__(self, folder, seed):
        self.folder, self.chance, self.ledger = folder, random.Random(seed), Ledger()
        self.study, self.expected, self.forced = Study.new(video=True), {}, []
        self.project = self.study.write(folder / "project")
        self.raw = self.project.path / "raw/talks"

    def clips(self, count):
        suffix = self.chance.choice([".wav", ".mp4"])
        used = [r[m] for r in self.study.rows for m in ("audio", "video") if r[m].endswith(suffix)]
        return self.chance.sample(sorted(set(used) - self.study.locked), count)

    def some_row(self, *splits):
        return self.chance.choice([r for r in self.study.rows if r["split"] in splits])

    def do_swap_clips(self):
        a, b = self.clips(2)
        swap(self.raw / a, self.raw / b)
        self.study.clips |= {a: self.study.clips[b], b: self.study.clips[a]}

    def do_overwrite_a_clip_and_keep_its_times(self):
        a, b = self.clips(2)
        was = (self.raw / b).stat()
        shutil.copyfile(self.raw / a, self.raw / b)
        os.utime(self.raw / b, ns=(was.st_atime_ns, was.st_mtime_ns))
        self.study.clips[b] = self.study.clips[a]

    def do_break_a_clip(self):
        self.study.clips[name := self.clips(1)[0]] = None
        self.study.write_clip(self.project, name)

    def do_copy_the_corpus_without_times(self):
        for name in self.study.clips:
            self.study.write_clip(self.project, name)

    def do_lock_or_unlock_a_clip(self):
        name = min(self.study.locked, default=self.clips(1)[0])
        self.study.locked ^= {name}
        (self.raw / name).chmod(0 if name in self.study.locked else 0o644)

    def relabel(self, *splits):
        one = self.some_row(*splits)
        one["emotion"] = self.chance.choice([m for m in miniatures.MOODS if m != one["emotion"]])

    def do_change_a_train_label(self):
        self.relabel("train", "dev")

    def do_change_a_test_label(self):
        self.relabel("test")

    def do_change_a_text(self):
        self.some_row("train", "dev", "test")["text"] += " now"

    def do_add_a_row(self):
        index = 3 * len(self.study.clips)
        self.study.rows.append(new := row(index, self.chance.choice(["train", "dev", "test"])))
        self.study.clips[new["audio"]] = new["emotion"], index
        self.study.write_clip(self.project, new["audio"])

    def do_remove_a_row(self):
        self.study.rows.remove(self.some_row("train", "test"))

    def do_change_a_models_setting(self):
        model = self.study.settings["models"][self.chance.choice(["linear", "joined"])]
        model["lr"] = 0.05 if model["lr"] == 0.1 else 0.1

    def do_change_the_frame_rate(self):
        if not self.study.settings.pop("video", None):
            self.study.settings["video"] = {"fps": 5}

    def do_edit_a_comment(self):
        names = [name for name in self.study.code if name.endswith(".py")]
        self.study.code[self.chance.choice(names)] += "# a thought\n"

    def do_edit_an_extractors_helper(self):
        self.study.code["code/helpers/constants.py"] += "FLOOR *= 100\n"

    def do_edit_a_data_file(self):
        self.study.code["edges.txt"] = self.study.code["edges.txt"].replace("0\n", "0 4000\n")

    def do_edit_a_models_helper(self):
        self.study.code["code/gains.py"] += "GAIN *= 0.5\n"

    def do_delete_work(self):
        shutil.rmtree(self.project.path / "work", ignore_errors=True)
        self.ledger.forget(RULES)

    def do_delete_a_stages_folder(self):
        shutil.rmtree(self.project.path / "work" / (rule := self.chance.choice(RULES)), True)
        self.ledger.forget([rule])

    def do_delete_another_folder(self):
        names = ["results", "features", ".snakemake", "logs", "results/talks_joined"]
        names += ["features/talks/words", "work/hashes", "work/specs", "work/jobs"]
        for name in self.chance.sample(names, 3):
            shutil.rmtree(self.project.path / name, ignore_errors=True)

    def do_shuffle_the_times_in_the_cache(self):
        for path in sorted((self.project.path / "work").rglob("*")):
            os.utime(path, (when := time.time() - self.chance.uniform(0, 1000), when))

    def do_clean(self):
        self.study.write_texts(self.project)
        self.project.command("clean", "--media")
        self.ledger.forget(["sound", "frames"])
        self.ledger.keep_only(self.study)

    def do_force_a_rule(self):
        self.forced = [self.chance.choice(RULES)]

    def do_force_everything(self):
        self.forced = RULES

    def do_kill_a_run(self):
        """A few jobs into the work that another change has made."""
        self.chance.choice([self.do_swap_clips, self.do_change_a_train_label])()
        self.study.write_texts(self.project)
        allowed, jobs = self.ledger.may_run(self.study, []), self.chance.randint(1, 4)
        run = self.project.start(FULL, "--cores", "2", *TARGETS)
        wait_until(lambda: run.poll() is not None or self.project.output.count("\nJob ") > jobs)
        time.sleep(self.chance.uniform(0, 0.5))
        if run.poll() is None:
            self.chance.choice([os.kill, os.killpg])(run.pid, signal.SIGKILL)
        run.wait()
        wait_until(lambda: not self.project.processes())
        assert self.ledger.record(self.study, self.project.output) <= allowed

    def check(self):
        self.study.write_texts(self.project)
        allowed = self.ledger.may_run(self.study, self.forced)
        force = ["-F"] if self.forced == RULES else ["-R", *self.forced] * bool(self.forced)
        ran = self.ledger.record(self.study, self.project.run(FULL, *TARGETS, *force))
        assert {job for job, (rule, _) in JOBS.items() if rule in self.forced} <= ran <= allowed
        self.forced = []

        if (state := repr(self.study)) not in self.expected:
            fresh = self.study.write(self.folder / f"fresh{len(self.expected)}")
            assert Ledger().record(self.study, fresh.run(FULL, *TARGETS)) == set(JOBS)
            self.expected[state] = outcome(fresh)
        assert outcome(self.project) == self.expected[state]


def outcome(project):
    """Every file under results/, and every feature."""
    found = {}
    for path in (project.path / "results").rglob("[!.]*.*"):
        found[str(path.relative_to(project.path))] = path.read_bytes()
    for name in EXTRACTORS:
        found[name] = summary = project.json(f"features/talks/{name}.json")
        store = Store(project.path / "features/talks" / name / one for one in summary["shards"])
        found |= {f"{name} of {id_}": values.tolist() for id_, values in store.items()}
    return found


CHANGES = [name for name in vars(History) if name.startswith("do_")]
SEEDS = [int(seed) for seed in os.environ.get("HISTORY_SEEDS", "0 1").split()]


def follow(history, changes):
    """Check after each change, or after two or three."""
    history.check()
    while changes:
        for _ in range(min(len(changes), history.chance.choice([1, 1, 2, 3]))):
            print(change := changes.pop())
            getattr(history, change)()
        history.check()


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_change_in_a_random_order(tmp_path, seed):
    history = History(tmp_path, seed)
    changes = [*CHANGES, "do_lock_or_unlock_a_clip", "do_kill_a_run"]
    follow(history, history.chance.sample(changes, len(changes)))
