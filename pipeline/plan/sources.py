"""Hashes of the source code behind a job, found by following its imports."""

import hashlib
import importlib.util
import re
from functools import cache
from pathlib import Path

from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.files import PACKAGE, digest

IMPORT = re.compile(rb"^\s*from affectflow\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
# These cannot change what a job computes. Settings enter a key by their values.
INERT = re.compile(
    r"(^|\.)(settings|section|errors|files|progress|checkpoint|runtime|parallel|runner|warm)(\.|$)"
)


@cache
def source_hash(*code: str) -> str:
    """`code` holds module names, `module:Class` or `file.py:Class`."""
    files = sorted({file for name in code for file in files_behind(name.partition(":")[0])})
    return digest(sorted(hashlib.sha256(contents(file)).hexdigest() for file in files))


def files_behind(name: str) -> set[Path]:
    start = locate(name)
    found, waiting = {start}, [start]
    while waiting:
        for file in imported_by(waiting.pop()) - found:
            found.add(file)
            waiting.append(file)
    return found


def locate(name: str) -> Path:
    if name.endswith(".py"):
        file = Path(name) if Path(name).is_file() else None
    elif name.startswith("affectflow."):
        file = own_file(name.removeprefix("affectflow."))
    else:
        try:
            spec = importlib.util.find_spec(name)
        except (ImportError, ValueError):
            spec = None
        file = Path(spec.origin) if spec and spec.origin else None
    if file is None:
        raise SettingsError(
            f"`class` names {name}, which is neither a file nor an installed module. Write it as "
            "`my_file.py:MyClass`, relative to the project folder."
        )
    return file


@cache
def imported_by(file: Path) -> frozenset[Path]:
    modules = []
    for package, names in IMPORT.findall(contents(file)):
        # In `from package import name`, the name may be a module too.
        modules += [package, *(package + b"." + name for name in re.findall(rb"\w+", names))]
    files = (own_file(m.decode()) for m in modules if not INERT.search(m.decode()))
    return frozenset(file for file in files if file)


@cache
def own_file(module: str) -> Path | None:
    path = PACKAGE.joinpath(*module.split("."))
    return next((f for f in (path.with_suffix(".py"), path / "__init__.py") if f.is_file()), None)


@cache
def contents(file: Path) -> bytes:
    return file.read_bytes()
