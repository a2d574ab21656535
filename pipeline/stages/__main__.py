"""Run one planned job. What it prints goes to its log as well as to the terminal."""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from affectflow.pipeline.compute.progress import CALM
from affectflow.pipeline.compute.runtime import prepare_process
from affectflow.pipeline.compute.workers import end_with
from affectflow.pipeline.stages import server
from affectflow.pipeline.stages.job import Job


def copy_output_to(log: Path) -> list[subprocess.Popen[bytes]]:
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    copiers = []
    for stream in (1, 2):
        shown = subprocess.DEVNULL if stream == 1 and CALM in os.environ else stream
        tee = subprocess.Popen(["tee", "-ai", log], stdin=subprocess.PIPE, stdout=shown)
        assert tee.stdin
        os.dup2(tee.stdin.fileno(), stream)
        tee.stdin.close()
        copiers.append(tee)
    return copiers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("key")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0, help="GPUs that the job was given")
    parser.add_argument("--parent", type=int, default=os.getppid(), help="end with this process")
    args = parser.parse_args()

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback
    end_with(args.parent)
    prepare_process()
    job = Job.load(args.key)
    device = "cuda" if args.gpus and job.device == "auto" else job.device
    copiers = copy_output_to(job.log)
    status = server.run_anywhere(job.replace(threads=args.threads, device=device))
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
        os.close(stream.fileno())
    for tee in copiers:
        with suppress(subprocess.TimeoutExpired):  # a failed job's workers end only after it
            tee.wait(1)
    os._exit(status)  # unloading torch takes half a second, and every file is closed


main()
