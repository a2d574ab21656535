"""Fine-tuning a text encoder under a linear head, which is dropped afterwards."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.extractors.batching import Batcher, groups
from affectflow.pipeline.extractors.passages import Passage
from affectflow.pipeline.extractors.text_encoder import TextEncoder
from affectflow.pipeline.training.history import Evaluation
from affectflow.pipeline.training.metrics import weighted_f1
from affectflow.pipeline.training.tasks import TaskKind
from affectflow.pipeline.training.trainer import Objective


class LabelledPassages(NamedTuple):
    passages: list[Passage]  # with the spans of labelled turns only
    labels: np.ndarray  # by turn

    def labels_of(self, batch: list[Passage]) -> np.ndarray:
        return self.labels[[turn for passage in batch for turn, _, _ in passage.spans]]


class FineTuning(Objective[list[Passage]]):
    def __init__(
        self,
        encoder: TextEncoder,
        kind: TaskKind,
        train: LabelledPassages,
        dev: LabelledPassages,
        runtime: Runtime,
        *,
        head_lr: float,
        batch_tokens: int,
        seed: int,
    ) -> None:
        self.encoder, self.kind, self.train, self.dev = encoder, kind, train, dev
        self.head = nn.Linear(encoder.network.config.hidden_size, kind.width)
        self.network = nn.ModuleList([encoder, self.head]).to(runtime.device)
        self.runtime, self.device = runtime, runtime.device
        self.head_lr, self.batch_tokens, self.seed = head_lr, batch_tokens, seed
        self.steps_per_epoch = len(list(self.batches(1)))

    def parameter_groups(self) -> list[dict[str, Any]]:
        body = [weight for weight in self.encoder.parameters() if weight.requires_grad]
        return [{"params": body}, {"params": list(self.head.parameters()), "lr": self.head_lr}]

    def batches(self, epoch: int) -> Iterator[list[Passage]]:
        """Shuffled batches of like length; passages of equal length meet anew in each epoch."""
        rng, passages = np.random.default_rng([self.seed, epoch - 1]), self.train.passages
        shuffled = [passages[i] for i in rng.permutation(len(passages))]
        batches = groups([len(passage.tokens) for passage in shuffled], self.batch_tokens)
        return ([shuffled[i] for i in batches[b]] for b in rng.permutation(len(batches)))

    def loss(self, part: list[Passage]) -> dict[str, Tensor]:
        targets = self.kind.targets(self.train.labels_of(part))
        labels = torch.from_numpy(targets).to(self.device, non_blocking=True)
        return {"loss": self.kind.for_model().loss(self.head(self.encoder.pool(part)), labels)}

    def evaluate(self) -> Evaluation:
        def run(batch: list[Passage]) -> tuple[Tensor, ...]:
            logits = self.head(self.encoder.pool(batch))
            return logits.float().split([len(passage.spans) for passage in batch])

        passages, kind = self.dev.passages, self.kind
        with self.runtime.autocast():
            found = Batcher(1024, self.device).map(run, passages, [len(p.tokens) for p in passages])
        logits, labels = torch.cat(found).double().cpu().numpy(), self.dev.labels_of(passages)
        score = kind.merit(kind.total(labels, kind.probabilities(logits)), weighted_f1)
        dev = {"head": {kind.deciding(): score / kind.points}}
        return Evaluation(score=score, dev_loss=kind.log_loss(labels, logits), dev=dev)
