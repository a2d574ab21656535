"""MINE is published only as features, so it enters as a table with `.npz` files beside it."""

from affectflow.pipeline.corpora.corpus import Corpus
from affectflow.pipeline.corpora.readers.utterances import UtteranceTable

SIZE = 20_168


class Mine(UtteranceTable):
    how_to_get = (
        "Get its features from https://github.com/yan9qu/CVPR25-MINE, and convert them to "
        "utterances.csv and features/{text,audio,video}.npz as docs/corpora.md shows."
    )

    def read(self) -> Corpus | None:
        if (corpus := super().read()) is None:
            return None
        if len(corpus.utterances) < SIZE:
            corpus.caveats.append(f"A subset: {len(corpus.utterances):,} of MINE's {SIZE:,} posts.")
        corpus.caveats.append(
            "Converted by its user from MINE's download; the split is not checked against the "
            "paper's."
        )
        for task, (names, _) in corpus.tasks.items():
            if all(name.isdecimal() for name in names):
                corpus.notes.append(
                    f"The `{task}` labels are integers. To show names, list them in order in "
                    f"{self.setting('labels')}."
                )
        return corpus
