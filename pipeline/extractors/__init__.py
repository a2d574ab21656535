"""Text, sound or frames in; features out. A built-in extractor is a file and a line here."""

EXTRACTORS = {
    "opensmile": "affectflow.pipeline.extractors.opensmile:OpenSmile",
    "wav2vec2": "affectflow.pipeline.extractors.wav2vec2:Wav2Vec2",
    "visextnet": "affectflow.pipeline.extractors.visextnet:VisExtNet",
    "swin": "affectflow.pipeline.extractors.swin:VideoSwin",
    "roberta": "affectflow.pipeline.extractors.roberta:Roberta",
    "bert": "affectflow.pipeline.extractors.bert:Bert",
}
FACE_DETECTOR = "affectflow.pipeline.extractors.faces:FaceFinder"
