"""Reading settings as people type them, and laying one set over another."""

import json
import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from affectflow.pipeline.errors import SettingsError

VERBATIM = {"labels", "columns", "raters"}  # these hold the user's own words
UNTYPED = {"options", "values"}  # no class says what these hold, so YAML's rules do
NAMED = {"corpora", "models", "extractors"}  # the keys of these are names
NULLS = ("null", "Null", "NULL", "None", "~")
SPACING = re.compile(r"(?m)(^|[:,-])[ \xa0]+")  # text from a web page has no-break spaces there
FENCE = re.compile(r"(?m)^```\w*")  # around text that was copied from Markdown
WIDE_COLON = re.compile(r"(?m)^([ \t]*[\w.-]+)\uff1a")  # as Chinese keyboards type it
SCIENTIFIC = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+")  # PyYAML takes 1e-3 for text


class Bare(str):
    """A word without quotes. Its setting decides whether `no` is false, a label or Norwegian."""


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str | None, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)


Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])
Loader.add_implicit_resolver("!bare", re.compile(""), None)
Loader.add_constructor("!bare", lambda loader, node: Bare(node.value))


def load(source: bytes | str, where: object) -> Any:
    try:
        text = source if isinstance(source, str) else file_text(source)
        return yaml.load(SPACING.sub(lambda found: found[0].replace("\xa0", " "), text), Loader)
    except (yaml.YAMLError, UnicodeError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise SettingsError(
            f"{where} cannot be read: {cause}. Settings are YAML in UTF-8: `key: value`, indented "
            "with spaces. Do not mix tabs with them."
        ) from error


def file_text(data: bytes) -> str:
    text = WIDE_COLON.sub(r"\1: ", FENCE.sub("", data.decode(json.detect_encoding(data))))
    return "".join(map(without_tabs, re.split(r"(?m)^(?=\w)", text)))


def without_tabs(section: str) -> str:
    if re.search(r"(?m)^ +[^\s#]", section):  # beside spaces, a tab could have any width
        return section
    return re.sub(r"(?m)^\t+", lambda tabs: tabs[0].expandtabs(4), section)


def read(path: Path) -> dict[str, Any]:
    try:
        values = load(path.read_bytes(), path) or {}
    except OSError as error:
        raise SettingsError(
            f"The settings file {path} cannot be read: {error.strerror}. Check its name, and put "
            "targets before --configfile."
        ) from error
    if not isinstance(values, dict):
        raise SettingsError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return tidy(values)


def from_words(words: Iterable[str]) -> dict[str, Any]:
    """What follows --config. Each value is read as it would be in a file."""
    found = []
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise SettingsError(
                f"--config takes KEY=VALUE, but got `{word}`. Put targets before --config, and "
                "quotes around a value that has spaces."
            )
        found.append(tidy({key: load(value, f"--config {word}")}))
    return merge(*found)


def tidy(values: dict[Any, Any], section: str = "") -> dict[str, Any]:
    """Lower-case the keys and nest the dotted ones. `section` is set where the keys are names."""
    result: dict[str, Any] = {}
    for typed, value in values.items():
        key, *inner = str(typed).split(".")
        if section in ("corpora", "ablation") and isinstance(value, dict):
            key, inner = str(typed), []  # these names may have a dot
        for name in reversed(inner):
            value = {name: value}
        if section not in NAMED:
            key = key.strip().lower().replace("optimiser", "optimizer")
        found = {key: tidy_value(key, value, section)}
        if twice := flat(found).keys() & flat(result).keys() if key in result else None:
            raise SettingsError(f"`{min(twice)}` is given twice. Keep one of the two.")
        result = merge(result, found)
    return result


def tidy_value(key: str, value: Any, section: str) -> Any:
    if value in NULLS or value is None or (value == "" and isinstance(value, Bare)):
        return {} if section or key in NAMED else None  # a heading with nothing under it
    if not section and key in VERBATIM | UNTYPED:
        return each_word(value, yaml_value if key in UNTYPED else str)
    if not isinstance(value, dict):
        return each_word(value, str)
    if section:
        return tidy(value, "ablation" if section == "ablations" else "")
    return tidy(value, key if key in {*NAMED, "ablations"} else "")


def each_word(value: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {each_word(k, convert): each_word(v, convert) for k, v in value.items()}
    if isinstance(value, list):
        return [each_word(item, convert) for item in value]
    return convert(str(value)) if isinstance(value, Bare) else value


def yaml_value(word: str) -> Any:
    if SCIENTIFIC.fullmatch(word):
        return float(word)
    with suppress(yaml.YAMLError, ValueError):
        if not isinstance(value := yaml.safe_load(word), str | list | dict):
            return value
    return None if word in NULLS else word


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
