"""Reading a project's corpora and features from Python, in the current folder."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from affectflow.pipeline import corpora
from affectflow.pipeline.corpora.corpus import Corpus
from affectflow.pipeline.errors import UserError
from affectflow.pipeline.files import described, read_json
from affectflow.pipeline.jobs import Job, prepare
from affectflow.pipeline.plan.workflow import preparation_key
from affectflow.pipeline.runtime import Runtime
from affectflow.pipeline.settings.project import Project

if TYPE_CHECKING:
    import numpy as np


def read_corpus(name: str, configfiles: Iterable[str | Path] = ()) -> Corpus:
    """A corpus's utterances. One that is still packed is first unpacked, as a run would do."""
    settings = Project(map(Path, configfiles)).of(name)[1]
    prepared = None
    if key := preparation_key(name, settings):
        prepared = Path("work/corpora", key)
        if not prepared.exists():
            prepare.run(Job(key, described(key), prepared, Runtime()))
    return corpora.read(name, settings, prepared)


def features(corpus: str, extractor: str) -> Mapping[str, "np.ndarray"]:
    """A read-only mapping from utterance id to array. An utterance without features is absent."""
    from affectflow.pipeline.store import Store

    view = Path("features", corpus, f"{extractor}.json")
    if not view.exists():
        raise UserError(
            f"{view} does not exist in this folder. Make it with `affectflow run --cores 8 {view}`."
        )
    return Store(view.with_suffix("") / name for name in read_json(view)["shards"])
