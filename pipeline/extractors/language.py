"""Catches text that is clearly not in the language of its encoder."""

import re
from collections.abc import Sequence

from affectflow.pipeline.errors import SettingsError

HAN = re.compile(r"[\u3400-\u9fff]")
LATIN = re.compile(r"[a-z\u00c0-\u024f]")
ENGLISH = re.compile(
    "the|and|you|that|this|with|have|what|not|it|is|are|to|of|be|my|your|we|they|he|she|it's|"
    "i'm|don't|just|know|like|but|for|at|can"
)


def sample_of(texts: Sequence[str]) -> str:
    return " ".join(texts[:: max(1, len(texts) // 1000)]).lower()


def language_of(texts: Sequence[str]) -> str | None:
    """Of the two that can be told here."""
    fitting = (x for x in ("en", "zh") if not is_foreign(texts, x))
    return next(fitting, None) if any(map(str.isalpha, sample_of(texts))) else None


def is_foreign(texts: Sequence[str], language: str) -> bool:
    sample = sample_of(texts)
    letters = sum(map(str.isalpha, sample))
    if language == "zh":
        foreign = len(HAN.findall(sample)) < 0.1 * letters
    elif language == "en":
        words = re.findall(r"[\w']+", sample.replace("’", "'"))
        common = sum(bool(ENGLISH.fullmatch(word)) for word in words)
        rare = len(set(words)) >= 100 and common < 0.04 * len(words)
        foreign = rare or len(LATIN.findall(sample)) < 0.5 * letters
    else:
        foreign = False
    return foreign


def check_language(texts: Sequence[str], language: str) -> None:
    if is_foreign(texts, language):
        sample = sample_of(texts)
        letters = sum(map(str.isalpha, sample))
        better = "zh" if len(HAN.findall(sample)) > 0.5 * letters else "multilingual"
        raise SettingsError(
            f"`language` is {language}, but the text is in another language (first: "
            f"{texts[0][:60]!r}). Set `language`, as in `--config language={better}`, or name "
            "the text extractor's `weights`."
        )
