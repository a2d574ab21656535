"""Decode one shard of clips to 16 kHz mono."""

from affectflow.pipeline.jobs import Job
from affectflow.pipeline.jobs.decode import decode_shard
from affectflow.pipeline.media.settings import AudioSettings
from affectflow.pipeline.media.sound import read_sound


def run(job: Job) -> None:
    decode_shard(job, read_sound, AudioSettings(**job.spec["settings"]))
