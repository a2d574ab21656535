"""Give one extractor's shards their public names, with a summary beside them."""

from pathlib import Path

from affectflow.pipeline.coverage import coverage, summary
from affectflow.pipeline.files import described, link, replacing, write_json
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.store import FORMAT, Store


def run(job: Job) -> None:
    spec = job.spec
    store = Store(spec["shards"])
    found = coverage(store, spec["modality"], described(spec["clips"]), spec["max_unreadable"])
    with replacing(job.output.with_suffix("")) as folder:
        folder.mkdir()
        for shard in spec["shards"]:
            link(shard, folder / Path(shard).name)
    header = {"format": FORMAT, "corpus": spec["corpus"], "extractor": spec["extractor"]}
    shards = [Path(shard).name for shard in spec["shards"]]
    write_json(
        job.output,
        {**header, "key": job.key, **store.shards[0].settings, "shards": shards, **found},
    )
    if found["missing"]:
        print(f"{spec['title']}: {summary(spec['modality'], found['missing'])}")
