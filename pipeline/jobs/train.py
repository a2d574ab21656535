"""Train each seed and fold of one model that is not trained yet."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from affectflow.pipeline.coverage import coverage
from affectflow.pipeline.files import WORK, described, link, replacing, write_json
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.parallel import FORK, forked
from affectflow.pipeline.progress import progress
from affectflow.pipeline.runtime import keep_plans
from affectflow.pipeline.store import Store


def run(job: Job) -> None:
    spec = job.spec
    found = {  # before any training, since too many unreadable files stop the job
        m: coverage(Store(paths), m, described(spec["clips"][m]), spec["max_unreadable"])
        for m, paths in spec["folds"][0]["shards"].items()
    }
    with replacing(job.output) as draft:
        for fold in spec["folds"]:
            stores = {modality: Store(paths) for modality, paths in fold["shards"].items()}
            if runs := [(seed, key) for seed, key in fold["runs"] if not kept(key).exists()]:
                train_runs(job, fold, stores, runs)
            for seed, key in fold["runs"]:
                place = draft / f"seed{seed}" / (f"fold{fold['fold']}" if fold["fold"] else "")
                shutil.copytree(kept(key), place, copy_function=link)
        write_json(draft / "missing.json", {m: found[m]["missing"] for m in found})


def kept(key: str) -> Path:
    return WORK / "runs" / key


def train_runs(
    job: Job, fold: dict[str, Any], stores: dict[str, Store], runs: list[tuple[int, str]]
) -> None:
    """Load the features once, then train the seeds side by side on one core each."""
    import torch._dynamo  # noqa: F401 - the optimiser would import it in every worker

    from affectflow.pipeline.training.checkpoint import Checkpoint
    from affectflow.pipeline.training.experiment import Experiment

    keep_plans(512)  # a step has a few hundred small shapes, and the next step has the same
    recipe = job.spec["recipe"]
    experiment = Experiment(recipe, described(fold["table"]), stores)
    threads = job.runtime.threads
    done, planned = FORK.RawArray("i", len(runs)), FORK.RawArray("i", len(runs))
    cores = FORK.Semaphore(threads)

    def work(i: int) -> None:
        seed, key = runs[i]
        runtime = replace(job.runtime, precision=recipe["precision"])
        checkpoint = Checkpoint(WORK / "checkpoints" / f"{key}.pt")

        @contextmanager
        def turn(epoch: int, last: int) -> Iterator[None]:
            """Seeds take turns by the epoch, so that five of them keep two cores busy."""
            planned[i] = last
            with cores:
                yield
            done[i] = epoch
            time.sleep(0.002)  # lets a waiting seed in

        with replacing(kept(key)) as folder:
            folder.mkdir()
            experiment.run(seed, runtime, checkpoint, turn, folder)
        checkpoint.path.unlink(missing_ok=True)
        runtime.release()

    workers = min(len(runs), 1 if threads == 1 else threads + 1)
    title = job.spec["title"] + (f", fold {fold['fold']}" if fold["fold"] else "")
    with forked(work, workers) as submit, progress(title, len(runs), "epochs") as bar:
        bar.set_postfix_str("more while dev improves", refresh=False)
        waiting = {submit(i) for i in range(len(runs))}
        while waiting:
            finished, waiting = wait(waiting, timeout=0.5)
            for future in finished:
                future.result()
            bar.total = sum(last or max(planned) for last in planned) or bar.total
            bar.update(sum(done) - bar.n)
