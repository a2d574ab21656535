"""Silero's voice-activity detector, on the weights that its package ships.

The package's own ways to run it need TorchScript, which PyTorch has dropped, or ONNX Runtime.
"""

from importlib import resources
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load
from torch import Tensor, nn

CHUNK, CONTEXT = 512, 64  # samples: each chunk gets a probability, and hears the end of the last


def package() -> Any:
    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # the import sets them to one
    return silero_vad


class Silero:
    """It remembers what it has heard, so each recording needs its own."""

    def __init__(self) -> None:
        file = resources.files(package()) / "data/silero_vad_16k.safetensors"
        self.weights = weights = load(file.read_bytes())
        self.lstm = nn.LSTM(128, 128)
        self.lstm.load_state_dict(
            {name: weights[f"lstm_cell.{name[:-3]}"] for name in self.lstm.state_dict()}
        )
        self.held, self.state = torch.zeros(CONTEXT), None

    @torch.inference_mode()
    def __call__(self, sound: Tensor) -> list[float]:
        """The probability of speech in each chunk that this further sound completes."""
        sound = torch.cat([self.held, sound])
        count = (len(sound) - CONTEXT) // CHUNK
        self.held = sound[count * CHUNK :]
        if not count:
            return []
        x = F.pad(sound.unfold(0, CONTEXT + CHUNK, CHUNK)[:, None], (0, CONTEXT), "reflect")
        x = torch.hypot(*F.conv1d(x, self.weights["stft_conv.weight"], stride=128).chunk(2, 1))
        for layer, stride in enumerate((1, 2, 2, 1), 1):
            x = self.convolve(f"conv{layer}", x, stride=stride, padding=1).relu()
        x, self.state = self.lstm(x[..., 0], self.state)
        return self.convolve("final_conv", x.relu()[..., None]).sigmoid().flatten().tolist()

    def convolve(self, name: str, x: Tensor, **options: Any) -> Tensor:
        weight, bias = (self.weights[f"{name}.{part}"] for part in ("weight", "bias"))
        return F.conv1d(x, weight, bias, **options)
