"""MC-EIU's Mandarin edition. Its layout is not documented, so it is read like the English one."""

from pathlib import Path

from affectflow.pipeline.corpora import mceiu
from affectflow.pipeline.corpora.corpus import Corpus
from affectflow.pipeline.corpora.source import Source
from affectflow.pipeline.corpora.table import SUFFIXES

HOW_TO_GET = (
    "Accept the terms at https://huggingface.co/datasets/YulangZhuo/MC-EIU, put the Mandarin "
    "table and clips there, and name the table in the corpus's `table` setting."
)
MEMBERS = mceiu.MEMBERS
archives = mceiu.archives


def read(source: Source) -> Corpus | None:
    tables = [
        Path(file.path)
        for file in source.files
        if file.name.lower().endswith(SUFFIXES)
        and not file.name.lower().startswith("english")
        and Path(file.path) != source.root / (source.settings.split_file or "")
    ]
    return mceiu.read_edition(source, tables[0] if len(tables) == 1 else None)
