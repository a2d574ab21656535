"""The stages as a live display. All that the run and its jobs print passes above it."""

import json
import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text
from tqdm import tqdm

from affectflow.pipeline.compute.progress import REPORT, TERMINAL, State
from affectflow.pipeline.terminal.stages import Stage, Stages

END = f"{REPORT}end\n"


class LiveStages(Stages):
    def __init__(self, local: bool) -> None:
        """Only one process may draw, so a named pipe takes the terminal's place for the others."""
        super().__init__()
        self.bars: dict[str, State] = {}
        self.folder = tempfile.TemporaryDirectory(prefix="affectflow-")
        os.mkfifo(path := Path(self.folder.name, "terminal"))
        self.pipe = os.open(path, os.O_RDWR)
        self.terminals = {stream: os.dup(stream) for stream in (1, 2) if os.isatty(stream)}
        screen = os.fdopen(os.dup(2), "w", errors="replace")
        self.console = Console(file=screen, highlight=False, width=os.get_terminal_size(2)[0] or 80)
        self.live = Live(
            console=self.console,
            get_renderable=self.table,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.live.start()
        self.console.show_cursor()  # or a killed run would leave it hidden
        for stream in self.terminals:
            os.dup2(self.pipe, stream)
        if local:  # a cluster's nodes cannot reach it
            os.environ[TERMINAL] = str(path)
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self) -> None:
        with os.fdopen(os.dup(self.pipe), errors="replace") as lines:
            for line in iter(lines.readline, END):
                text, _, report = line.rstrip("\n").partition(REPORT)
                with suppress(OSError, ValueError, TypeError):  # no job may wait on a full pipe
                    if text or not report:
                        self.console.print(Text.from_ansi(text), soft_wrap=True)
                    if report and not (state := State(*json.loads(report))).closed:
                        self.bars[state.bar] = state
                    elif report:
                        self.bars.pop(state.bar, None)

    def table(self) -> Table:
        table = Table.grid(*(Column(no_wrap=True) for _ in range(3)), padding=(0, 2))
        stages, bars = list(self.stages.values()), list(self.bars.values())
        running = [x for x in stages if x.started and x.done < len(x.jobs)]

        def add(title: str, done: int, total: int | None, remark: str) -> None:
            table.add_row(Text(title), ProgressBar(total, done, width=12), Text(remark, "dim"))

        for stage in running:
            if len(stage.jobs) > 1:
                add(stage.title, stage.done, len(stage.jobs), stage.remark())
            elif all(bar.title != stage.title for bar in bars):
                add(stage.title, 0, None, f"{tqdm.format_interval(stage.elapsed)} so far")
        for bar in sorted(bars, key=lambda bar: bar.title):
            within = next((x.title for x in running if bar.title.startswith(f"{x.title}, ")), "")
            title = f"  {bar.title[len(within) + 2 :]}" if within else bar.title
            add(title, bar.done, bar.total, bar.remark)
        over = sum(stage.done >= len(stage.jobs) for stage in stages)
        add("All stages", over, len(stages), f"{over} of {len(stages)} done")
        return table

    def show_start(self, stage: Stage) -> None:
        pass

    def show_progress(self, stage: Stage) -> None:
        if stage.done == len(stage.jobs):
            print(f"{tqdm.format_interval(stage.elapsed):>8}  {stage.title}", file=sys.stderr)

    def close(self) -> None:
        sys.stdout.flush()
        for stream, terminal in self.terminals.items():
            os.dup2(terminal, stream)
        os.write(self.pipe, END.encode())
        self.reader.join(5)
        self.live.stop()
        self.folder.cleanup()
