"""The one extractor interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.extractors.card import Weights
from affectflow.pipeline.items import Item, Missing, Value
from affectflow.pipeline.training.history import Epoch
from affectflow.pipeline.training.tasks import TaskKind


class LabelledInputs(NamedTuple):
    """One split, as `Extractor.fit` gets it."""

    inputs: Sequence[Any]  # as `encode` takes them; sound and frames are read on demand
    labels: np.ndarray  # of the corpus's first task, as `kind` encodes them
    kind: TaskKind


class Extractor:
    """Turns utterances into features. A subclass loads its network in `load` and writes `encode`.

    One input is a float32 array of 16 kHz sound for audio, a list of (H, W, 3) uint8 frames for
    video, and a `Turn` for text, where a call holds whole dialogues in spoken order. With
    `needs_faces` it is a pair: the frames, and each face's frame, left, top, right and bottom.
    """

    # The planner reads these four from the source, so each must be a plain True or False.
    needs_faces: ClassVar[bool] = False
    needs_gpu: ClassVar[bool] = True  # False: it runs on the CPU, and never waits for a GPU
    follows_precision: ClassVar[bool] = True  # False: it always computes in fp32
    causal: ClassVar[bool] = False  # True: it reads text, but no later turn

    sequence: ClassVar[bool] = False  # True: (steps, dimension) per utterance, stored as fp16
    dtype: ClassVar[type | None] = None  # how results are stored, if not as above
    concurrent: ClassVar[bool] = False  # True: threads may call `encode` at once to feed a GPU

    weights_card: Weights | None = None  # which weights `load` got; it is set afterwards

    def __init__(self, settings: Any, weights: Path | None, runtime: Runtime) -> None:
        self.settings, self.runtime = settings, runtime
        self.load(weights)

    def load(self, weights: Any) -> None:
        """Build what `encode` needs from the local path of `weights`, which is None if unset."""

    def encode(self, inputs: list[Any]) -> Sequence[np.ndarray | Item]:
        """One result per input, which must not depend on the other clips or dialogues."""
        raise NotImplementedError

    def fit(self, train: LabelledInputs, dev: LabelledInputs) -> list[Epoch] | None:
        """Optional: learn from labels before anything is encoded, once per corpus and per fold."""
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write what `fit` learnt. From then on, `load` gets this folder as its `weights`."""
        raise NotImplementedError(f"{type(self).__name__} has `fit`, so it needs `save` too")

    def unread_setting(self) -> str | None:
        """A message, if the loaded weights leave a setting without effect. The workflow stops."""
        return None

    def __call__(self, inputs: Sequence[Any]) -> list[Item]:
        """Features as they are stored. An input that is `Missing` stays so."""
        present = [item for item in inputs if not isinstance(item, Missing)]
        results = list(self.encode(present)) if present else []
        if len(results) != len(present):
            raise UserError(
                f"{type(self).__name__}.encode gave {len(results)} results for {len(present)} "
                "inputs. Return one for each, and Missing(reason) where there is none."
            )
        checked = map(self._checked, results)
        return [item if isinstance(item, Missing) else next(checked) for item in inputs]

    def _checked(self, result: np.ndarray | Item) -> Item:
        if isinstance(result, Missing):
            return result
        value = result if isinstance(result, Value) else Value(result)
        with np.errstate(over="ignore"):
            data: np.ndarray = np.asarray(
                value.data, self.dtype or (np.float16 if self.sequence else np.float32)
            )
        if data.ndim != 1 + self.sequence or not data.size:
            raise UserError(
                f"{type(self).__name__}.encode gave an array of shape {data.shape}. Return "
                "(dimension,), or (steps, dimension) with `sequence = True`."
            )
        if not np.isfinite(data).all():
            return Missing("the extractor gave values that are not finite", fault=True)
        if not data.any():
            return Missing("the extractor gave only zeros", fault=True)
        return value._replace(data=data)
