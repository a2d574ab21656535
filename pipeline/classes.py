"""Finding a class from its name in the settings: `module:Class` or `file.py:Class`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.files import content_hash


def code_hash(code: str) -> str | None:
    """What a trained model remembers of a user's own file, to notice when it has changed."""
    file = Path(code.rpartition(":")[0])
    return content_hash(file) if file.suffix == ".py" and file.is_file() else None


def load_class(code: str, base: type) -> Any:
    where, _, name = code.rpartition(":")
    if where.endswith(".py"):
        spec = importlib.util.spec_from_file_location(f"affectflow_user_{Path(where).stem}", where)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # Not exec_module: its bytecode cache misses an edit made within the same second.
        exec(compile(Path(where).read_bytes(), where, "exec"), module.__dict__)
    else:
        module = importlib.import_module(where)
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise SettingsError(
            f"{where} has no class {name} that derives from affectflow.{base.__name__}. "
            "Correct `class` in the settings."
        )
    return found
