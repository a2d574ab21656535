"""Decode one shard of clips to sampled, scaled and compressed frames."""

from affectflow.pipeline.jobs import Job
from affectflow.pipeline.jobs.decode import decode_shard
from affectflow.pipeline.media.frames import read_frames
from affectflow.pipeline.media.settings import VideoSettings


def run(job: Job) -> None:
    decode_shard(job, read_frames, VideoSettings(**job.spec["settings"]))
