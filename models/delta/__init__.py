"""DELTA (Jiang, Liu, Wu and Li, IJCAI 2026): the emotion and intent of one utterance.

M is modalities, T tasks, N utterances and d the dimension.
"""

from affectflow.models.delta.model import DELTA

__all__ = ["DELTA"]
