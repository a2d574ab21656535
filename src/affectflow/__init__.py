"""Raw conversation corpora to result tables for OD-PFA and DELTA.

Each name is imported on first use, so `import affectflow` loads neither torch nor Snakemake.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from affectflow.models.base import Batch, Model, Output, Task
    from affectflow.pipeline.api import features, read_corpus
    from affectflow.pipeline.errors import UserError
    from affectflow.pipeline.extractors.base import Extractor
    from affectflow.pipeline.items import Missing

_MODULES = {
    "Batch": "models.base",
    "Model": "models.base",
    "Output": "models.base",
    "Task": "models.base",
    "features": "pipeline.api",
    "read_corpus": "pipeline.api",
    "UserError": "pipeline.errors",
    "Extractor": "pipeline.extractors.base",
    "Missing": "pipeline.items",
}
__all__ = [
    "Batch",
    "Extractor",
    "Missing",
    "Model",
    "Output",
    "Task",
    "UserError",
    "features",
    "read_corpus",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'affectflow' has no attribute {name!r}")
    return getattr(import_module(f"affectflow.{_MODULES[name]}"), name)
