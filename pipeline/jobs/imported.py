"""Store the features that a corpus brings with it, in place of an extractor's."""

from pathlib import Path

from affectflow.pipeline.corpora.npz import read_features
from affectflow.pipeline.errors import CorpusError
from affectflow.pipeline.files import content_hash, described
from affectflow.pipeline.items import Value
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.store import write_shard


def run(job: Job) -> None:
    path, ids = job.spec["path"], described(job.spec["ids"])
    if content_hash(Path(path)) != job.spec["hash"]:
        raise CorpusError(f"{path} changed during the run. Run the same command again.")
    features = read_features(Path(path))
    found = [name for name in ids if name in features]
    if not found:
        raise CorpusError(
            f"No id in {path} is in the corpus's table (there: {next(iter(features), None)!r}; "
            f"in the table: {ids[0]!r}). Give both the same ids."
        )
    sequence = any(len(features[name]) > 1 for name in found)
    items = ((name, Value(features[name] if sequence else features[name][0])) for name in found)
    record = {"modality": job.spec["modality"], "imported": path, "hash": job.spec["hash"]}
    write_shard(job.output, items, record, sequence)
