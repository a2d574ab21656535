"""Fine-tune a text encoder on the train split, and keep the epoch that is best on dev."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from affectflow.models.base import Task
from affectflow.pipeline.extractors.batching import Batcher, groups
from affectflow.pipeline.extractors.passages import Passage, passages
from affectflow.pipeline.extractors.text_encoder import TextEncoder
from affectflow.pipeline.items import Turn
from affectflow.pipeline.progress import progress
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.extractors import RobertaSettings
from affectflow.pipeline.training import metrics
from affectflow.pipeline.training.checkpoint import Checkpoint, seed_epoch, snapshot


class Labelled(NamedTuple):
    turns: list[Turn]
    labels: np.ndarray


class Tagger(nn.Module):
    """The encoder with a linear head. Only the encoder is kept."""

    def __init__(self, encoder: TextEncoder, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.network.config.hidden_size, classes)

    def forward(self, batch: list[Passage]) -> torch.Tensor:
        return self.head(self.encoder.pool(batch))


def finetune(
    weights: Path,
    train: Labelled,
    dev: Labelled,
    task: Task,
    settings: RobertaSettings,
    runtime: Runtime,
    checkpoint: Checkpoint,
) -> tuple[TextEncoder, list[dict[str, Any]]]:
    """Returns the encoder at its best epoch, and each epoch's loss and dev score."""
    seed_epoch(settings.seed, 0)
    model, optimiser = prepare(weights, task.classes, settings, runtime)
    encoder = model.encoder
    examples, held_out = (labelled_passages(part, encoder, settings) for part in (train, dev))
    epochs = [epoch_batches(examples, settings, n) for n in range(settings.epochs)]
    steps = sum(map(len, epochs))

    history: list[dict[str, Any]] = []
    best = None
    if state := checkpoint.load():
        model.load_state_dict(state["model"])
        optimiser.load_state_dict(state["optimiser"])
        history, best = state["history"], state["best"]
        del state
    done = sum(map(len, epochs[: len(history)]))
    with progress("Fine-tuning the text encoder", steps, "steps", done) as bar:
        for batches in epochs[len(history) :]:
            seed_epoch(settings.seed, len(history) + 1)
            total = torch.zeros((), device=runtime.device)
            for batch in batches:
                done += 1
                factor = rate_factor(done, steps, settings.warmup)
                rates = settings.lr, settings.head_lr
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * factor
                labels = torch.from_numpy(train.labels[turns_of(batch)])
                total += step(model, optimiser, batch, labels, task, runtime)
                bar.update()
            score = dev_score(model, held_out, dev.labels, task, runtime)
            if all(score > epoch["dev"] for epoch in history):
                del best  # first, so that two copies never take memory together
                best = snapshot(model)
            history.append({"loss": total.item() / len(batches), "dev": score})
            bar.set_postfix_str(f"epoch {len(history)}: dev F1 {score:.2f}", refresh=False)
            if len(history) < settings.epochs:
                live = {"model": model.state_dict(), "optimiser": optimiser.state_dict()}
                checkpoint.save({**live, "history": history, "best": best})
    assert best is not None
    model.load_state_dict(best)
    return encoder, history


def prepare(
    weights: Path, classes: int, settings: RobertaSettings, runtime: Runtime
) -> tuple[Tagger, torch.optim.Optimizer]:
    # On a CPU, plain matrix products outrun the fused attention kernel's backward pass.
    attention = "sdpa" if runtime.on_gpu else "eager"
    encoder = TextEncoder(weights, torch.float32, attn_implementation=attention)
    for name, module in encoder.named_modules():
        # Dropout on the attention weights draws more random numbers than all the rest.
        if isinstance(module, nn.Dropout) and name.endswith("attention.self.dropout"):
            module.p = 0.0
    encoder.network.embeddings.requires_grad_(settings.train_embeddings)
    model = Tagger(encoder, classes).to(runtime.device)
    body = [p for p in encoder.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW(
        [{"params": body}, {"params": list(model.head.parameters())}],
        weight_decay=settings.weight_decay,
        fused=True,
    )
    return model, optimiser


def step(
    model: Tagger,
    optimiser: torch.optim.Optimizer,
    batch: list[Passage],
    labels: torch.Tensor,
    task: Task,
    runtime: Runtime,
) -> torch.Tensor:
    with runtime.autocast():
        loss = task.loss(model.train()(batch), labels.to(runtime.device, non_blocking=True))
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
    optimiser.step()
    optimiser.zero_grad()
    return loss.detach()


def labelled_passages(
    part: Labelled, encoder: TextEncoder, settings: RobertaSettings
) -> list[Passage]:
    has_label = metrics.known(part.labels)
    found = passages(part.turns, encoder.tokenizer, encoder.limit, settings.context, settings.sides)
    found = [p._replace(spans=[span for span in p.spans if has_label[span[0]]]) for p in found]
    return [passage for passage in found if passage.spans]


def epoch_batches(
    examples: list[Passage], settings: RobertaSettings, epoch: int
) -> list[list[Passage]]:
    """Shuffled batches of like length; passages of equal length meet anew in each epoch."""
    random = np.random.default_rng([settings.seed, epoch])
    shuffled = [examples[i] for i in random.permutation(len(examples))]
    batches = groups([len(passage.tokens) for passage in shuffled], settings.batch_tokens)
    return [[shuffled[i] for i in batches[b]] for b in random.permutation(len(batches))]


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """Linear warm-up, then linear decay, for steps counted from 1."""
    rise = max(1.0, warmup * steps)
    return min(step / rise, (steps + 1 - step) / (steps + 1 - rise))


def turns_of(batch: list[Passage]) -> list[int]:
    return [turn for passage in batch for turn, _, _ in passage.spans]


def dev_score(
    model: Tagger, examples: list[Passage], labels: np.ndarray, task: Task, runtime: Runtime
) -> float:
    def run(batch: list[Passage]) -> tuple[torch.Tensor, ...]:
        return model(batch).float().split([len(passage.spans) for passage in batch])

    model.eval()
    with runtime.autocast():
        sizes = [len(passage.tokens) for passage in examples]
        logits = torch.cat(Batcher(1024, runtime.device).map(run, examples, sizes))
    # The sigmoid keeps the order of the logits, so it serves single-label tasks too.
    scores = metrics.score(labels[turns_of(examples)], logits.double().sigmoid().cpu().numpy())
    return metrics.selection_score(scores, "weighted_f1", task.multilabel)
