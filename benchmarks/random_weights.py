"""Write the `size: small` networks with random weights, for a machine that cannot fetch real ones.

    python benchmarks/random_weights.py CORPUS_FOLDER OUT

They cost the same time and give meaningless scores. The tokenizer is fitted on the corpus's text.
Pass OUT/settings.yaml to compare.py as --configfile.
"""

import json
import sys
from pathlib import Path

import timm
import torch
import transformers as hf
import yaml
from safetensors.torch import save_file
from torchvision.models.video import swin3d_t

from affectflow.pipeline import corpora
from affectflow.pipeline.settings.project import Project

folder, out = (Path(argument).resolve() for argument in sys.argv[1:])
settings = Project(values={"corpora": {folder.name: {"path": str(folder)}}}).of(folder.name)
texts = [u.text for u in corpora.read(corpora.open_reader(folder.name, settings.corpus)).utterances]
torch.manual_seed(0)

roberta = hf.RobertaConfig(vocab_size=50265, max_position_embeddings=514, type_vocab_size=1)
for name, network, tokenizer in (
    ("roberta", hf.RobertaModel(roberta), hf.RobertaTokenizer(model_max_length=512)),
    ("bert", hf.BertModel(hf.BertConfig()), hf.BertTokenizer(model_max_length=512)),
):
    fitted = tokenizer.train_new_from_iterator(texts, 30000, show_progress=False)
    network.config.pad_token_id = fitted.pad_token_id
    fitted.save_pretrained(out / name)
    network.save_pretrained(out / name)
hf.Wav2Vec2Model(hf.Wav2Vec2Config()).save_pretrained(out / "wav2vec2")
hf.Wav2Vec2FeatureExtractor().save_pretrained(out / "wav2vec2")
for name, network in (("visextnet", timm.create_model("resnet50")), ("swin", swin3d_t())):
    (out / name).mkdir(exist_ok=True)
    save_file(network.state_dict(), out / name / "model.safetensors")
(out / "visextnet/config.json").write_text(json.dumps({"architecture": "resnet50"}))

named = {path.name: {"weights": str(path)} for path in out.iterdir() if path.is_dir()}
(out / "settings.yaml").write_text(yaml.safe_dump({"extractors": named}))
