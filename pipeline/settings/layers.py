"""Reading settings as people type them, and laying one set over another."""

import json
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from affectflow.pipeline.errors import SettingsError

VERBATIM = {"options", "labels", "columns"}  # these hold the user's own keys and values
NAMED = {"corpora", "models", "extractors"}  # the keys of these are names


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = yaml.load(file, Loader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise SettingsError(
            f"{path} cannot be read: {' '.join(str(error).split())}. Settings are YAML in UTF-8: "
            "`key: value`, indented with spaces."
        ) from error
    if not isinstance(values, dict):
        raise SettingsError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return tidy(values)


def tidy(values: dict[Any, Any], names: bool = False) -> dict[str, Any]:
    """Lower-case the keys. `--config` passes a nested null as text, so restore those too."""
    result: dict[str, Any] = {}
    for typed, value in values.items():
        key = str(typed) if names else str(typed).strip().lower().replace("optimiser", "optimizer")
        if isinstance(value, dict) and (names or key not in VERBATIM):
            value = tidy(value, names=not names and key in NAMED)
        elif value is None and (names or key in NAMED):
            value = {}  # a heading with nothing under it
        result[key] = None if value in ("null", "None", "~") else value
    return result


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key, at every depth."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            if isinstance(below, dict) and (value is None or isinstance(value, dict)):
                value = merge(below, value or {})
            result[key] = value
    return result


def flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        nested = isinstance(value, dict) and value
        found |= flat(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return found


def spelt(value: Any) -> str:
    """A value as the settings spell it."""
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    old, new = flat(before), flat(now)
    # Only `options` can gain or lose a key by the user's doing, and not by an upgrade.
    keys = (k for k in old | new if (k in old and k in new) or "options" in k.split(".")[:-1])
    pairs = {key: (old.get(key, "unset"), new.get(key, "unset")) for key in keys}
    return [
        f"{key} was {spelt(a)} and is now {spelt(b)}" for key, (a, b) in pairs.items() if a != b
    ]
