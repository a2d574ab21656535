"""Runs a job, on a process that has imported the heavy libraries already where there is one.

Importing torch and transformers takes longer than many a job. So a local run on Linux starts one
server, which imports them once and forks a copy for each job. The job's own process stays as its
stand-in: it passes on its output streams, returns the copy's status, and ends the copy by ending.
"""

import atexit
import errno
import gc
import os
import pkgutil
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

from affectflow.pipeline.cache.contents import changed_during_run
from affectflow.pipeline.compute.runtime import prepare_process
from affectflow.pipeline.compute.workers import KILLED, end_with
from affectflow.pipeline.errors import DamagedError, UserError
from affectflow.pipeline.files import WORK, Record, remove
from affectflow.pipeline.stages.job import ClassSpec, Job, execute, load_spec, source_hash

ADDRESS = "AFFECTFLOW_SERVER"
GPU_FULL = re.compile("^OutOfMemoryError|CUDA error: out of memory|_STATUS_ALLOC_FAILED")


class Request(Record):
    pid: int  # of the stand-in
    job: Job


def run_here(job: Job) -> int:
    started = time.monotonic()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        spec = load_spec(job)
        named = spec.named_class() if isinstance(spec, ClassSpec) else None
        if source_hash(spec, named) != job.source_hash:
            raise named.changed() if named else changed_during_run("affectflow's code")
        gc.freeze()  # forked workers would copy every page that a collection touches
        execute(job, spec)
    except Exception as error:
        print(f"\nerror: {job.title}: {explain(error)}\nIts log is {job.log}.\n", file=sys.stderr)
        return 1
    print(f"{job.title}: done in {time.monotonic() - started:.2f} s")
    return 0


def explain(error: Exception) -> str:
    if isinstance(error, DamagedError) and (path := Path(error.args[0])).parts[0] == WORK.name:
        remove(path)
        return f"{path} was damaged and is now deleted. Run the same command again."
    if isinstance(error, UserError):
        return str(error)
    if GPU_FULL.search(f"{type(error).__name__}: {error}"):
        return (
            "the GPU ran out of memory. Lower the model's `batch_size` or the extractor's "
            "`batch_tokens`, free the GPU, or use `--config size=small`."
        )
    text = "".join(traceback.format_exception(error))
    if any(os.strerror(code) in text for code in (errno.ENOSPC, errno.EDQUOT)):
        return "the disk is full. Free some space, then run the same command again."
    return f"the job failed.\n{text}"


def run_anywhere(job: Job) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        if not (job.imports and ADDRESS in os.environ) or connection.connect_ex(
            os.environ[ADDRESS]
        ):
            return run_here(job)
        with suppress(ConnectionError):
            socket.send_fds(connection, [b"\0"], [1, 2])
            connection.sendall(Request(pid=os.getpid(), job=job).model_dump_json().encode() + b"\n")
            if status := connection.recv(1):
                return status[0]
    print(f"error: {job.title}: {KILLED}", file=sys.stderr)
    return 1


def start() -> None:
    """The socket lies in a folder that only this user can enter. Its path must be short."""
    short = len(tempfile.gettempdir()) < 70
    address = Path(tempfile.mkdtemp(prefix="affectflow-", dir=None if short else "/tmp"), "server")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(socket.SOMAXCONN)
        program = f"from {__name__} import serve; serve({listener.fileno()}, {os.getpid()})"
        server = subprocess.Popen(
            [sys.executable, "-P", "-c", program], pass_fds=[listener.fileno()]
        )
    atexit.register(server.kill)
    atexit.register(shutil.rmtree, address.parent, ignore_errors=True)
    os.environ[ADDRESS] = str(address)


def serve(descriptor: int, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    end_with(parent)
    prepare_process()
    listener = socket.socket(fileno=descriptor)
    while True:
        with listener.accept()[0] as connection, suppress(ConnectionError, ValueError):
            streams = socket.recv_fds(connection, 1, 2)[1]
            with connection.makefile("rb") as lines:
                request = Request.model_validate_json(lines.readline())
            for name in request.job.imports:
                with suppress(Exception):  # the job that needs it will fail on it, and say why
                    pkgutil.resolve_name(name)
            gc.freeze()
            if not os.fork():
                listener.close()
                run_copy(connection, streams, request)
            for stream in streams:
                os.close(stream)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def run_copy(connection: socket.socket, streams: list[int], request: Request) -> None:
    status = 1
    try:
        end_with(request.pid)
        for number, stream in enumerate(streams, 1):
            os.dup2(stream, number)
        status = run_here(request.job)
        sys.stdout.flush()
    finally:
        with suppress(OSError):
            connection.send(bytes([status]))
        os._exit(status)
