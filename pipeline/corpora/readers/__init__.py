"""A built-in corpus is a file and a line here."""

READERS = {
    "table": "affectflow.pipeline.corpora.readers.utterances:UtteranceTable",
    "meld": "affectflow.pipeline.corpora.readers.meld:Meld",
    "iemocap": "affectflow.pipeline.corpora.readers.iemocap:Iemocap",
    "mceiu-en": "affectflow.pipeline.corpora.readers.mceiu:MceiuEnglish",
    "mceiu-zh": "affectflow.pipeline.corpora.readers.mceiu:MceiuMandarin",
    "mine": "affectflow.pipeline.corpora.readers.mine:Mine",
    "demo": "affectflow.pipeline.corpora.readers.demo:Demo",
}
