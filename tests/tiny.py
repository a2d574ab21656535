"""Tiny encoders with random weights, saved as the real ones are, and settings that use them."""

import json


def write_all(folder):
    import torch

    torch.manual_seed(0)
    for write in (text, speech, resnet, swin):
        (folder / write.__name__).mkdir(parents=True)
        write(folder / write.__name__)


def text(folder):
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import RobertaConfig, RobertaModel, RobertaTokenizer

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    vocab = {token: i for i, token in enumerate(tokens)}
    RobertaTokenizer(vocab=vocab, merges=[], model_max_length=128).save_pretrained(folder)
    config = RobertaConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=130,
        initializer_range=0.3,
    )
    RobertaModel(config).save_pretrained(folder)


def speech(folder, family="Wav2Vec2", **overrides):
    import transformers

    config = getattr(transformers, f"{family}Config")(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[8] * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
        **overrides,
    )
    network = getattr(transformers, f"{family}Model")(config)
    for name, weight in network.encoder.pos_conv_embed.named_parameters():
        if name.endswith("bias"):  # at zero, as they start, they would hide what padding does
            weight.data.normal_()
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=True).save_pretrained(folder)


def resnet(folder):
    import timm
    import torch
    from safetensors.torch import save_file

    network = timm.create_model("test_resnet", zero_init_last=False)
    network.train()(torch.randn(4, 3, 64, 64))  # gives the batch norms statistics of their own
    save_file(network.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))


def swin_network():
    from torchvision.models.video import SwinTransformer3d

    return SwinTransformer3d([2, 4, 4], 4, [1, 1, 2, 1], [1, 1, 2, 2], [8, 7, 7])


def swin(folder):
    from safetensors.torch import save_file

    save_file(swin_network().state_dict(), folder / "model.safetensors")


def settings(folder):
    small = {"epochs": 2, "width": 8, "hidden": 8, "lr": 0.01}
    return {
        "seeds": [0],
        "precision": "fp32",
        "max_unreadable": 0.1,
        "extractors": {
            "roberta": {"weights": f"{folder}/text", "epochs": 1},
            "bert": {"weights": f"{folder}/text"},
            "wav2vec2": {"weights": f"{folder}/speech"},
            "visextnet": {"weights": f"{folder}/resnet", "face_size": 48},
            "swin": {"weights": f"{folder}/swin"},
            "opensmile": {"feature_set": "eGeMAPSv02"},
        },
        "models": {
            "odpfa": {**small, "feedforward": 8, "reduction": 8, "layers": 1},
            "delta": {**small, "filters": 4},
            "dialoguernn": {"epochs": 2, "width": 8},
            "linear": {"epochs": 2},
        },
    }
