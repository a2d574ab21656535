"""The classes that settings name as `module:Class` or `file.py:Class`, built in or a user's own.

A user's class may import other files of theirs, and its `options` may name data. All of
those are hashed into its jobs' keys, and copied to stay with the models that it trained.
"""

import ast
import builtins
import importlib
import importlib.util
import os
import shutil
import sys
from collections.abc import Callable
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from affectflow.pipeline.cache import sources
from affectflow.pipeline.cache.contents import Contents, changed_during_run
from affectflow.pipeline.cache.libraries import versions
from affectflow.pipeline.cache.sources import Module, code_behind, module_file, package_module
from affectflow.pipeline.errors import SettingsError, UserError
from affectflow.pipeline.files import WORK, digest

MAIN = "_main"  # the module name of a file that is given by its path
DATA_HASHES = WORK / "hashes/options.json"
WRITTEN_BY_RUNS = ("work", "logs", "results", "features", ".snakemake")


class NamedClass:
    """A built-in class. Only `load` imports it."""

    def __init__(self, code: str, options: dict[str, Any] | None = None) -> None:
        self.code, self.options = code, options or {}
        self.module, _, self.name = code.rpartition(":")

    def find(self, module: str) -> Module | None:
        return package_module(module)

    @property
    def package_code(self) -> sources.Reached:
        return code_behind(self.module, f"{self.module}.{self.name}")

    @property
    def imports(self) -> list[str]:
        """The dotted names that it takes from libraries."""
        return self.package_code.imports

    @cached_property
    def hash(self) -> str:
        """Of all that can change what it computes."""
        return digest([self.package_code.hash, versions(self.imports)])

    @cached_property
    def members(self) -> dict[str, tuple[Module, Any]]:
        return sources.class_members(f"{self.module}.{self.name}", self.find)

    def overrides(self, method: str) -> bool:
        """Whether it has the method, other than from the base that affectflow gives it."""
        return method in self.members and not self.members[method][0].name.endswith(
            "extractors.base"
        )

    def declares(self, attribute: str, default: bool) -> bool:
        """A class attribute that the planner needs."""
        if attribute not in self.members:
            return default
        if not isinstance(
            value := getattr(self.members[attribute][1], "value", None), ast.Constant
        ):
            raise SettingsError(f"{self.code} must set `{attribute}` to a plain True or False.")
        return bool(value.value)

    @cached_property
    def settings(self) -> Any:
        """The class's `Settings`."""
        owner, assignment = self.members["Settings"]
        module, name = sources.resolve(next(owner.uses(assignment.value)), self.find)
        assert module
        return module.evaluate(name)

    def changed(self) -> UserError:
        return changed_during_run(f"The code of {self.code}")

    def import_module(self) -> ModuleType:
        return importlib.import_module(self.module)

    def load(self, base: type) -> Any:
        found = getattr(self.import_module(), self.name, None)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise SettingsError(
                f"{self.code} is not a class that derives from affectflow.{base.__name__}. "
                "Correct `class` in the settings."
            )
        return found


built_in = cache(NamedClass)


def named_class(code: str, options: dict[str, Any] | None = None) -> NamedClass:
    """A misspelt name is refused here, before any long work."""
    named = built_in(code) if is_built_in(code) else UserClass(code, options)
    module = named.find(named.module)
    if not (
        module and (module.effects or {named.name, "*"} & {*module.definitions, *module.imports})
    ):
        raise SettingsError(f"`class` is {code}, but that file has no {named.name}. Correct it.")
    return named


def is_built_in(code: str) -> bool:
    return code.startswith("affectflow.") and ".py:" not in code


class UserClass(NamedClass):
    """Paths are relative to `root`, which is the project folder or what `copy_to` wrote."""

    def __init__(
        self, code: str, options: dict[str, Any] | None, root: Path = Path(), copy: bool = False
    ) -> None:
        super().__init__(code, options)
        self.root, self.is_copy, self.data_files = root, copy, dict[str, Path]()

        def place(name: str) -> Path:
            return root / (_inside(name) if copy else name)

        def with_data_files(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: with_data_files(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return list(map(with_data_files, value))
            if not (isinstance(value, str) and _is_data(value, path := place(value), root)):
                return value
            self.data_files[value] = path
            return str(path) if root != Path() and _is_surely_a_path(value, path) else value

        self.options = with_data_files(self.options)
        self.file = place(self.module) if self.module.endswith(".py") else None
        self.folder = self.file.parent if self.file else root
        self.module = MAIN if self.file else self.module
        self._own = cache(self._read)
        try:
            found = (not self.file or self.file.is_file()) and self.modules
        except SyntaxError as error:
            raise SettingsError(f"{error.filename}, line {error.lineno}: {error.msg}.") from None
        if not found:
            raise SettingsError(
                f"`class` is {code}, which names neither a file nor an installed module. Write it "
                "as `my_file.py:MyClass`, relative to the project folder."
            )

    def find(self, module: str) -> Module | None:
        return package_module(module) or self._own(module)

    def _read(self, name: str) -> Module | None:
        if name == MAIN and self.file:
            return Module(name, self.file)
        base = self._base(name.partition(".")[0])
        return Module(name, file) if base and (file := module_file(base, name)) else None

    def _base(self, top: str) -> Path | None:
        """The folder that holds a top-level module of the user's. It is None for a library."""
        if not top.isidentifier() or not sources.is_library(top):
            return None
        spec = None if top == "__main__" else importlib.util.find_spec(top)
        file = Path(spec.origin) if spec and spec.origin else None
        library = file and (file.suffix != ".py" or _is_installed(file))
        if library and top != self.module.split(".")[0] and not self.is_copy:
            return None
        if (beside := module_file(self.folder, top)) and beside.is_file() and beside != self.file:
            return self.folder
        if file:
            mine = not library or top == self.module.split(".")[0]
            return file.parents[file.stem == "__init__"] if mine else None
        bare = [Path(p).parent for p in (spec and spec.submodule_search_locations) or []]
        folders = [self.folder, self.root, *(p for p in bare if not _is_installed(p))]
        if self.file and b"sys.path" in self.file.read_bytes():  # it may add a folder nearby
            nearby = {*self.folder.glob("*/"), *self.root.glob("*/"), self.folder.parent}
            holding = [folder for folder in nearby if (folder / f"{top}.py").is_file()]
            folders += holding if len(holding) == 1 else []
        return next((folder for folder in folders if module_file(folder, top)), None)

    @cached_property
    def modules(self) -> dict[str, Module]:
        """The class's module and every other of the user's that it imports, at any remove."""
        found: dict[str, Module] = {}
        waiting = [self.module]
        while waiting:
            parts = waiting.pop().split(".")
            for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
                if name not in found and (module := self._own(name)):
                    found[name] = module
                    waiting += set[str]().union(*module.imports.values())
        return found if self.module in found else {}

    @property
    def installed(self) -> bool:
        """Whether it is part of an installed package, which is imported as usual and not copied."""
        top = self.modules[self.module.partition(".")[0]].file
        return top.stem == "__init__" and _is_installed(top)

    @cached_property
    def _uses(self) -> list[str]:
        modules = self.modules.values()
        names = {
            used for module in modules for node in module.statements for used in module.uses(node)
        }
        return sorted(
            names.union(*(dotted for m in modules for dotted in m.imports.values()))
            - {"affectflow"}
        )

    @property
    def package_code(self) -> sources.Reached:
        return code_behind(*(name for name in self._uses if name.startswith("affectflow.")))

    @property
    def imports(self) -> list[str]:
        own = {name.partition(".")[0] for name in self.modules if not self.installed}
        found = {name for name in self._uses if name.partition(".")[0] not in own}
        return sorted({*filter(sources.is_library, found), *self.package_code.imports})

    @cached_property
    def _trees_hash(self) -> str:
        modules = self.modules.items()
        return digest({name: list(map(ast.unparse, module.statements)) for name, module in modules})

    @cached_property
    def own_hash(self) -> str:
        """Of the user's files alone, so that it outlasts an upgrade of affectflow or of Python."""
        contents = Contents(remember=DATA_HASHES.parent.is_dir(), memo=DATA_HASHES)
        return digest([self._trees_hash, {n: contents.of(p) for n, p in self.data_files.items()}])

    @cached_property
    def hash(self) -> str:
        return digest([self.own_hash, self.package_code.hash, versions(self.imports)])

    def changed(self) -> UserError:
        if not self.data_files:
            return super().changed()
        return UserError(
            f"{self.code} or its data ({', '.join(self.data_files)}) changed during the run. Run "
            "the same command again. If the class itself writes there, have it write under logs/."
        )

    def copy_to(self, root: Path) -> None:
        folder = root / _inside(self.code).parent if self.file else root
        files: dict[Path, Path] = {}
        for name, path in self.data_files.items():
            if _is_surely_a_path(name, path):
                inner = (path, *path.rglob("*"))
                files |= {root / _inside(name) / file.relative_to(path): file for file in inner}
        for name, module in {} if self.installed else self.modules.items():
            parts = name.split(".")[: None if module.file.stem == "__init__" else -1]
            files[folder.joinpath(*parts, module.file.name)] = module.file
        root.mkdir(parents=True, exist_ok=True)
        for target, file in files.items():
            if file.is_file():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)

    def import_module(self) -> ModuleType:
        """What Python finds by itself is imported as usual, and the rest in a package apart."""
        apart = {name: m for name, m in self.modules.items() if not self._is_on_path(name)}
        if self.module not in apart:
            return super().import_module()
        importer = _Importer(f"affectflow_user_{self._trees_hash}", apart)
        others = (f for f in sys.meta_path if getattr(f, "package", None) != importer.package)
        sys.meta_path[:] = [importer, *others]
        return importlib.import_module(f"{importer.package}.{self.module}")

    def _is_on_path(self, name: str) -> bool:
        top = name.partition(".")[0]
        spec = None if top == MAIN else importlib.util.find_spec(top)
        return bool(spec and spec.origin and self.modules[top].file.samefile(spec.origin))


class _Importer:
    """Imports a user's modules within a package of their own, whose name holds their hash.

    So they shadow no library, and two models can each keep their own version of a file.
    """

    def __init__(self, package: str, modules: dict[str, Module]) -> None:
        self.package, self.modules = package, modules

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, inner = name.partition(".")[::2]
        if package != self.package or (inner and inner not in self.modules):
            return None
        if not inner or (file := self.modules[inner].file.absolute()).is_dir():
            return ModuleSpec(name, None, is_package=True)
        loader = _Loader(name, str(file))
        loader.import_function = self.import_function
        return importlib.util.spec_from_file_location(name, file, loader=loader)

    def import_function(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or (top := name.partition(".")[0]) not in self.modules:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _Loader(SourceFileLoader):
    import_function: Callable[..., Any]

    def get_code(self, fullname: str) -> CodeType:
        """Never from cached bytecode, which misses an edit made within the same second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.import_function}
        super().exec_module(module)


def _is_data(value: str, path: Path, root: Path) -> bool:
    """Any text may be asked about, which is why this uses `os.path`."""
    if os.path.isfile(path):  # noqa: PTH113
        return Path(value).parts[0] != "logs"
    if not os.path.isdir(path) or root.resolve().is_relative_to(path.resolve()):  # noqa: PTH112
        return False
    return value != "raw" and Path(value).parts[0] not in WRITTEN_BY_RUNS


def _is_surely_a_path(value: str, path: Path) -> bool:
    """A bare word such as `audio` may match a folder by chance. That is watched, but not copied."""
    return "/" in value or path.is_file()


def _is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _inside(name: str) -> Path:
    """A path as one that stays within a folder."""
    return Path(*("_" if part in ("..", "/") else part for part in Path(name).parts))
