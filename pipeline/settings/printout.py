"""`affectflow settings`: the values in force, with the comments that they have in the source."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from affectflow.pipeline.cache.sources import package_module
from affectflow.pipeline.settings.project import DEFAULTS, Settings

COMMENTED = re.compile(r"^ *(\w+): .*?  # (.*)$", re.MULTILINE)


def printout(settings: Settings, names: list[str]) -> Iterator[str]:
    """The lines of a settings file: the named models and extractors, or else everything."""
    if not names:
        yield from lines(settings, "", exclude={"extractors", "models", "studies", "corpus"})
    extractors = [name for name in names or settings.extractors if name in settings.extractors]
    models = [name for name in names or settings.models if name not in extractors]
    sections: dict[str, dict[str, BaseModel]] = {
        "extractors": {name: settings.extractor(name).settings for name in extractors},
        "models": {name: settings.model(name).settings for name in models},
    }
    for section, chosen in sections.items():
        if chosen:
            yield f"{section}:"
        for name, values in chosen.items():
            yield f"  {name}:"
            if base := getattr(settings, section).get(name, {}).get("base"):
                yield f"    base: {base}"
            yield from lines(values, "    ")


def lines(section: BaseModel, indent: str, exclude: set[str] | None = None) -> Iterator[str]:
    comments = comments_in(DEFAULTS) if isinstance(section, Settings) else {}
    for cls in reversed(type(section).__mro__):
        if module := package_module(cls.__module__):
            comments |= comments_in(module.file, cls.__name__)
    for key, value in section.model_dump(mode="json", by_alias=True, exclude=exclude).items():
        if isinstance(inner := getattr(section, key, None), BaseModel):
            yield f"{indent}{key}:"
            yield from lines(inner, indent + "  ")
        else:
            line = f"{indent}{key}: {json.dumps(value, ensure_ascii=False)}"
            yield f"{line:36}  # {comments[key]}" if key in comments else line


def comments_in(file: Path, cls: str = "") -> dict[str, str]:
    text = file.read_text("utf-8")
    return dict(
        COMMENTED.findall(
            text.partition(f"class {cls}(")[2].partition("\n\n\n")[0] if cls else text
        )
    )
