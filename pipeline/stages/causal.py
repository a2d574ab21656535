"""What `causal: true` asks of a model and its extractors: that none reads a later turn.

The settings have already turned off what they can. Whatever is left here is refused.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from affectflow.models.settings import Modality
from affectflow.pipeline.classes import is_built_in
from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.settings.project import ChosenExtractor, ChosenModel
from affectflow.pipeline.stages.planner import CorpusPlanner


def refusal(p: CorpusPlanner, model: ChosenModel, extractors: Iterable[str]) -> str | None:
    if not p.settings.causal:
        return None
    problems = list(of_model(model))
    for chosen in map(p.settings.extractor, extractors):
        if chosen.settings.modality == "text" and "text" not in p.corpus.features:
            problems += of_extractor(chosen)
    return f"`causal` is true, but {problems[0]}." if problems else None


def check_built(code: str, network: Any) -> None:
    """The plan was made from the class's source, which does not show what `__init__` sets."""
    if network.context and not network.causal:
        raise SettingsError(f"`causal` is true, but {undeclared(code)}.")


def undeclared(code: str) -> str:
    return (
        f"{code} gets whole dialogues, and may read later turns. If it does not, write "
        "`causal = True` in the class"
    )


def of_model(model: ChosenModel) -> Iterator[str]:
    name, settings = model.name, model.settings
    for key in ("centre_speakers", *settings.looking_ahead):
        if getattr(settings, key):
            yield f"`models.{name}.{key}` reads later turns. Set it to false"
    named = model.named_class()
    if settings.looking_ahead or named.declares("causal", False):
        return
    if named.declares("context", False):
        by_design = f"`{name}` reads later turns by design. Choose a model such as `odpfa`"
        yield by_design if is_built_in(model.code) else undeclared(model.code)


def of_extractor(chosen: ChosenExtractor) -> Iterator[str]:
    sides = getattr(chosen.settings, "sides", None)
    if sides in ("both", "future"):
        yield f"`extractors.{chosen.name}.sides` is `{sides}`. Set it to `past` or `none`"
    elif not sides and not chosen.named_class().declares("causal", False):
        yield undeclared(chosen.code)


def caveats(p: CorpusPlanner, modalities: list[Modality]) -> list[str]:
    if not p.settings.causal:
        return []
    given = " and ".join(modality for modality in modalities if modality in p.corpus.features)
    doubt = f" The corpus's own {given} features may have read them." if given else ""
    return [f"These predictions are causal: the model reads no later turns.{doubt}"]
