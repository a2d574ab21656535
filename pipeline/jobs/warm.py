"""A process that imports the heavy libraries once per local run, and forks a copy for each job.

Importing torch and transformers takes longer than many a job. The job's own process stays as its
stand-in: it passes on its terminal, returns the copy's status, and ends the copy by ending.
"""

import atexit
import gc
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from affectflow.pipeline.files import described
from affectflow.pipeline.jobs import runner
from affectflow.pipeline.runtime import prepare_process

ADDRESS = "AFFECTFLOW_WARM"
LONGEST_FOLDER = 90  # a socket's path is limited to about a hundred bytes


def start(imports: list[str]) -> None:
    """Called by the Snakefile, with the modules to import while the first jobs decode.

    The socket lies in a folder that only this user can enter.
    """
    short = len(tempfile.gettempdir()) < LONGEST_FOLDER - 20
    address = Path(tempfile.mkdtemp(prefix="affectflow-", dir=None if short else "/tmp"), "warm")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *imports]
        server = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
    atexit.register(server.terminate)
    atexit.register(shutil.rmtree, address.parent, ignore_errors=True)
    os.environ[ADDRESS] = str(address)


def serves(key: str) -> bool:
    return ADDRESS in os.environ and bool(described(key)["hints"].get("imports"))


def ask(arguments: list[str]) -> int:
    status = b""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ[ADDRESS])
        except OSError:
            return runner.main(arguments)  # the server has gone, and the job does not need it
        try:
            socket.send_fds(
                connection, [json.dumps([*arguments, f"--since={time.time()}"]).encode()], [1, 2]
            )
            status = connection.recv(1)
        except ConnectionError:
            pass
    if not status:
        print(
            f"error: {described(arguments[0])['title']}: the job was killed, most often for lack "
            "of memory. Run the same command again, with fewer --cores or more memory.",
            file=sys.stderr,
        )
    return status[0] if status else 1


def serve(listener: socket.socket, imports: list[str]) -> None:
    """Until standard input closes, which it does however Snakemake ends."""
    prepare_process()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, lambda *_: reap())
    preload(imports)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            request, streams, _, _ = socket.recv_fds(connection, 2**16, 2)
            if request:
                arguments = json.loads(request)
                preload(described(arguments[0])["hints"]["imports"])
                gc.freeze()
                if child := os.fork():
                    children.add(child)
                else:
                    listener.close()
                    work(connection, streams, arguments)
            for stream in streams:
                os.close(stream)


def preload(modules: list[str]) -> None:
    for module in modules:
        with suppress(Exception):  # the job that needs it will fail on it, and say why
            import_module(module)


children: set[int] = set()


def reap() -> None:
    children.difference_update([pid for pid in list(children) if os.waitpid(pid, os.WNOHANG)[0]])


def work(connection: socket.socket, streams: list[int], arguments: list[str]) -> None:
    def follow() -> None:
        connection.recv(1)
        os._exit(1)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
    threading.Thread(target=follow, daemon=True).start()
    status = 1
    try:
        status = runner.main(arguments)
    finally:
        sys.stdout.flush()
        connection.send(bytes([status]))
        runner.leave(status)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
