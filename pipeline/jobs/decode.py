"""What decoding a shard of sound and a shard of frames have in common."""

from collections.abc import Callable
from typing import Any

from affectflow.pipeline.items import Clip
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.media.pool import decode_all
from affectflow.pipeline.progress import tracked
from affectflow.pipeline.store import write_shard


def decode_shard(job: Job, read: Callable[..., Any], settings: Any) -> None:
    clips = {
        name: Clip(path, start, end, crop and tuple(crop), channel)
        for name, (path, start, end, crop, channel), _ in job.spec["clips"]
    }
    items = decode_all(read, clips, settings, job.runtime.threads)
    items = tracked(items, job.spec["title"], len(clips), "clips")
    write_shard(job.output, items, job.spec["settings"], sequence=True)
