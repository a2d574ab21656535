"""RoBERTa: one vector per utterance, read in the context of its dialogue."""

from pathlib import Path

import numpy as np

from affectflow.pipeline.extractors.base import Extractor
from affectflow.pipeline.extractors.batching import Batcher
from affectflow.pipeline.extractors.passages import Passage, passages
from affectflow.pipeline.extractors.text_encoder import CUT, TextEncoder
from affectflow.pipeline.items import Item, Missing, Turn, Value


class Roberta(Extractor):
    def load(self, weights: Path) -> None:
        self.encoder = TextEncoder(weights, self.runtime.dtype).to(self.runtime.device)
        self.batcher = Batcher(1024, self.runtime.device)

    def encode(self, inputs: list[Turn]) -> list[Item]:
        tokenizer, limit = self.encoder.tokenizer, self.encoder.limit
        found = passages(inputs, tokenizer, limit, self.settings.context, self.settings.sides)
        pooled = self.batcher.map(self.run, found, [len(passage.tokens) for passage in found])
        results: list[Item] = [Missing("no text")] * len(inputs)
        for passage, vectors in zip(found, pooled, strict=True):
            for (turn, _, _), vector in zip(passage.spans, vectors, strict=True):
                results[turn] = Value(vector, (CUT,) if passage.cut else ())
        return results

    def run(self, batch: list[Passage]) -> list[np.ndarray]:
        ends = np.cumsum([len(passage.spans) for passage in batch])
        return np.split(self.encoder.pool(batch).cpu().numpy(), ends[:-1])
