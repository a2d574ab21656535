"""Run one described job. Its errors reach the terminal as well as its log."""

import argparse
import errno
import gc
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.files import described
from affectflow.pipeline.jobs import Job
from affectflow.pipeline.plan.sources import source_hash
from affectflow.pipeline.runtime import Runtime, prepare_process


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("key")
    parser.add_argument("output", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0, help="GPUs that the job was given")
    parser.add_argument("--since", type=float, default=time.time(), help="when the job was begun")
    args = parser.parse_args(arguments)

    prepare_process()
    spec = described(args.key)
    device = os.environ.get("AFFECTFLOW_DEVICE", "auto")
    device = "cuda" if args.gpus and device == "auto" else device
    runtime = Runtime(spec.get("precision", "fp32"), device, args.threads)
    problem = None
    try:
        name = f"{__package__}.{spec['module']}"
        if source_hash(name, *spec["classes"]) != spec["source"]:
            raise UserError("its source code changed during the run. Run the same command again.")
        module = import_module(name)
        gc.freeze()  # forked workers would copy every page that a collection touches
        module.run(Job(args.key, spec, args.output, runtime))
    except Exception as error:
        problem = f"error: {spec['title']}: {explain(error)}"
        print(f"\n{problem}\n", file=sys.stderr)
    outcome = problem or f"done in {time.time() - args.since:.2f} s"
    args.log.write_text(f"{spec['title']}\nthreads: {args.threads}\n{outcome}\n", "utf-8")
    return 1 if problem else 0


def explain(error: Exception) -> str:
    if isinstance(error, DamagedError) and Path(error.args[0]).parts[0] == "work":
        Path(error.args[0]).unlink(missing_ok=True)
        return f"{error.args[0]} was damaged and is now deleted. Run the same command again."
    if isinstance(error, UserError):
        return str(error)
    text = "".join(traceback.format_exception(error))
    if any(os.strerror(code) in text for code in (errno.ENOSPC, errno.EDQUOT)):
        return "the disk is full. Free some space, then run the same command again."
    return f"the job failed.\n{text}"


def leave(status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # unloading torch takes half a second, and every file is closed
