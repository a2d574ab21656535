"""Fine-tune a text encoder. The output is a folder that transformers loads."""

import torch

from affectflow.models.base import Task
from affectflow.pipeline import weights
from affectflow.pipeline.files import WORK, described, read_json, replacing, write_json
from affectflow.pipeline.items import Turn
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.settings.extractors import RobertaSettings
from affectflow.pipeline.training.checkpoint import Checkpoint
from affectflow.pipeline.training.finetune import Labelled, finetune
from affectflow.pipeline.training.labels import encode


def run(job: Job) -> None:
    spec, labels = job.spec, job.spec["labels"]
    torch.set_num_threads(job.runtime.threads)

    def part(name: str) -> Labelled:
        rows = described(spec[name])
        return Labelled([Turn(*row[:3]) for row in rows], encode([r[3] for r in rows], **labels))

    pretrained = read_json(spec["weights"])
    checkpoint = Checkpoint(WORK / "checkpoints" / f"{job.key}.pt")
    encoder, history = finetune(
        weights.locate(pretrained),
        part("train"),
        part("dev"),
        Task(len(labels["names"]), labels["multilabel"]),
        RobertaSettings(**spec["settings"]),
        job.runtime,
        checkpoint,
    )
    with replacing(job.output) as draft:
        encoder.network.save_pretrained(draft)
        encoder.tokenizer.save_pretrained(draft)
        record = {"path": str(job.output), "finetuned_from": pretrained, "history": history}
        write_json(draft / "weights.json", record)
    checkpoint.path.unlink(missing_ok=True)
