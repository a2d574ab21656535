"""Plain PyTorch models: tensors in, tensors out. A built-in one is a file and a line here."""

MODELS = {
    "odpfa": "affectflow.models.odpfa:ODPFA",
    "delta": "affectflow.models.delta:DELTA",
    "dialoguernn": "affectflow.models.baselines.dialoguernn:DialogueRNNBaseline",
    "linear": "affectflow.models.baselines.linear:Linear",
}
