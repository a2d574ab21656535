"""Finding and transcribing the utterances of a recording that has no subtitles."""

import math
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from affectflow.pipeline.compute.progress import tracked
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.compute.workers import map_in_order
from affectflow.pipeline.errors import UserError, WeightsError
from affectflow.pipeline.extractors.weights import (
    load_transformer,
    locate,
    named_weights,
    quiet_transformers,
    why_not,
)
from affectflow.pipeline.items import SAMPLE_RATE
from affectflow.pipeline.transcribe.cues import Cue, Source, spoken
from affectflow.pipeline.transcribe.diarisation import divided
from affectflow.pipeline.transcribe.sentences import Word, by_stretch, utterances
from affectflow.pipeline.transcribe.speech import Window, find_speech, packed

NO_SPEECH = 0.6  # Whisper's own probability of it, above which a window is left out
REPETITIVE = 2.4  # text that compresses better than this may be the decoder stuck in a loop
FASTEST = 30  # it is one if it also has more bytes in a second than anybody says
SLOWEST = 8  # bytes in each second after the first; fewer suggest that words are missing
TOKENS_PER_SECOND = 15
SAMPLED = 4  # windows from which a recording's language is chosen
SHOWN = 5  # of the spans that are left out


class Heard(NamedTuple):
    """What Whisper makes of a window before it writes a word."""

    encoded: np.ndarray
    no_speech: float
    languages: dict[str, float]  # probabilities; none from a model that has only English


class Whisper:
    """Greedy and in fp32, on windows that do not depend on one another."""

    def __init__(self, name: str, language: str | None, runtime: Runtime, fork: bool) -> None:
        self.name, self.language, self.runtime, self.fork = name, language, runtime, fork

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        """The network and its processor."""
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        weights = named_weights(self.name, "main", "--whisper")
        try:
            folder = locate(weights)
            network = load_transformer(folder, torch.float32, WhisperForConditionalGeneration)
            processor = WhisperProcessor.from_pretrained(folder, local_files_only=True)
        except (WeightsError, OSError, ValueError, RuntimeError) as error:
            cause = why_not(error.__cause__ or error)
            raise WeightsError(
                f"The Whisper model {self.name} cannot be loaded ({cause}). You can also name a "
                "local folder with --whisper, or give --subtitles."
            ) from error
        known = getattr(network.generation_config, "lang_to_id", None) or {"<|en|>": None}
        if self.language and f"<|{self.language}|>" not in known:
            codes = " ".join(sorted(token.strip("<|>") for token in known))
            raise UserError(f"{self.name} has no language `{self.language}`. Choose from: {codes}.")
        config = network.config  # without heads that are known to follow the words, take the later
        later = range(config.decoder_layers // 2, config.decoder_layers)
        heads = [[layer, head] for layer in later for head in range(config.decoder_attention_heads)]
        vars(network.generation_config).setdefault("alignment_heads", heads)
        network.to(self.runtime.device)
        self.runtime.release()
        return network, processor

    def transcribe(
        self, path: str, sources: Sequence[Source] = (Source(),), turns: Sequence[Cue] = ()
    ) -> tuple[list[Cue], list[str]]:
        """The utterances, and notes on what is left out. `turns` are those of a diariser."""
        with tempfile.TemporaryDirectory(prefix="affectflow-") as scratch, quiet_transformers():
            windows: list[Window] = []
            for number, source in enumerate(sources):
                stretches = find_speech(path, source, file := Path(scratch, str(number)))
                windows += packed([part for x in stretches for part in divided(x, turns)], file)
            if not windows:
                return [], []
            _ = self.loaded  # before forking, so that the workers share it
            forks = self.fork and not self.runtime.on_gpu
            workers = min(self.runtime.threads, len(windows)) if forks else 1
            some = windows[:: math.ceil(len(windows) / SAMPLED)]
            heard = dict(zip(some, map_in_order(self.hear, some, workers), strict=True))
            language = self.language or likeliest_language(heard)
            found = map_in_order(partial(self.cues_in, language, heard), windows, workers)
            done = tracked(found, f"transcribing {path}", len(windows), "windows")
            cues = [cue for part in done for cue in part]
        notes = []
        if lost := [f"{cue.start:.1f} to {cue.end:.1f} s" for cue in cues if not spoken(cue.text)]:
            listed = ", ".join(lost[:SHOWN]) + ", …" * bool(lost[SHOWN:])
            notes.append(
                f"{path}: {len(lost):,} span(s) sound like speech, but Whisper finds no words in "
                f"them, so they are left out ({listed})."
            )
        if language and not self.language:
            notes.append(
                f"{path}: the language is taken to be `{language.strip('<|>')}`. If that is wrong, "
                "add --language."
            )
        return utterances([cue for cue in cues if spoken(cue.text)]), notes

    def cues_in(
        self, language: str | None, known: Mapping[Window, Heard], window: Window
    ) -> list[Cue]:
        """Whisper can skip a stretch or merge two that are alike, so those that get too few words
        are heard again. One that gets none by itself is a cue without text."""
        words = self.words(known.get(window) or self.hear(window), window, language)
        found = dict(zip(window.stretches, by_stretch(window, words), strict=True))
        if len(found) == 1:
            return [cue for stretch, own in found.items() for cue in own or [stretch]]
        written = {x: sum(len(cue.text.encode()) for cue in own) for x, own in found.items()}
        left = tuple(x for x in found if written[x] <= max(0, SLOWEST * (x.end - x.start - 1)))
        cues = [cue for stretch, own in found.items() if stretch not in left for cue in own]
        middle = len(left) // 2 if left == window.stretches else 0
        for part in filter(None, (left[:middle], left[middle:])):
            cues += self.cues_in(language, known, window._replace(stretches=part))
        return sorted(cues, key=lambda cue: cue.start)

    @torch.inference_mode()
    def hear(self, window: Window) -> Heard:
        """One pass of the encoder serves the test for speech, the language and the words."""
        network, processor = self.loaded
        config = network.generation_config
        network.set_attn_implementation("sdpa")  # timing the words turns it to the slower kind
        sound = window.sound()
        mel = processor(audio=sound, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        encoded = network.model.encoder(mel.to(network.device))
        opening = torch.tensor([[config.decoder_start_token_id]], device=network.device)
        logits = network(encoder_outputs=encoded, decoder_input_ids=opening).logits
        first = logits[0, 0].softmax(0).cpu().numpy()
        languages = getattr(config, "lang_to_id", None) or {}
        return Heard(
            encoded.last_hidden_state.cpu().numpy(),
            float(first[config.no_timestamps_token_id - 1]),
            {token: float(first[index]) for token, index in languages.items()},
        )

    @torch.inference_mode()
    def words(self, heard: Heard, window: Window, language: str | None) -> list[Word]:
        """Timed by where the decoder attends. There are none if it is stuck in a loop."""
        from transformers.modeling_outputs import BaseModelOutput

        if heard.no_speech > NO_SPEECH:
            return []
        (network, processor), seconds = self.loaded, float(window.starts[-1])
        encoded: Any = torch.from_numpy(heard.encoded).to(network.device)
        options = {"language": language, "task": "transcribe"} if heard.languages else {}
        found = network.generate(
            encoder_outputs=BaseModelOutput(encoded),
            attention_mask=(torch.arange(2 * encoded.shape[1]) < 100 * seconds)[None].long(),
            return_token_timestamps=True,
            force_unique_generate_call=True,
            max_new_tokens=min(440, 16 + round(TOKENS_PER_SECOND * seconds)),
            **options,
        )
        tokens, ends = found["sequences"][0].tolist(), found["token_timestamps"][0].tolist()
        words: list[Word] = []
        waiting, start = list[int](), 0.0
        for token, end in zip(tokens, ends, strict=True):
            if token < network.generation_config.eos_token_id:
                waiting.append(token)
                if "\ufffd" not in (text := processor.decode(waiting)):  # else, half a character
                    wide = ord(text[:1] or " ") > 0x2E7F and text[0].isalnum()  # as in Chinese
                    if words and not (text.startswith(" ") or wide):
                        spoke = end if any(map(str.isalnum, text)) else words[-1].end
                        words[-1] = Word(words[-1].text + text, words[-1].start, spoke)
                    else:
                        words.append(Word(text, start, end))
                    waiting, start = [], end
        text = "".join(word.text for word in words).encode()
        loops = len(text) > max(FASTEST * seconds, REPETITIVE * len(zlib.compress(text)))
        return [] if loops else words


def likeliest_language(heard: Mapping[Window, Heard]) -> str | None:
    """Each window votes with its probabilities, once for each second of speech that it holds."""
    votes: dict[str, float] = {}
    for window, one in heard.items():
        weight = window.starts[-1] * (1 - one.no_speech)
        for language, probability in one.languages.items():
            votes[language] = votes.get(language, 0) + weight * probability
    return max(votes, key=votes.__getitem__, default=None)
