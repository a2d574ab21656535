"""Built-in extractors, made as the workflow makes them, and inputs for them."""

import numpy as np

import miniatures
from affectflow.pipeline.classes import built_in
from affectflow.pipeline.compute.runtime import Runtime
from affectflow.pipeline.extractors.card import ExtractorCard
from affectflow.pipeline.extractors.chain import build
from affectflow.pipeline.extractors.weights import locate, named_weights
from affectflow.pipeline.settings.project import Project


def card_of(name, folder=None, precision="fp32", **values):
    values |= {"weights": str(folder)} if folder else {}
    chosen = Project(values={"size": "small", "extractors": {name: values}}).top.extractor(name)
    settings = chosen.settings
    return ExtractorCard(
        code=chosen.code,
        modality=settings.modality,
        settings=settings.model_dump(exclude={"weights", "revision"}),
        precision=precision,
        weights=settings.weights and named_weights(settings.weights, None, name),
    )


def from_card(card, device="cpu", threads=1):
    runtime = Runtime(card.precision, device, threads)
    built = build(card, built_in(card.code), runtime)
    runtime.release()
    return built


def extractor(name, folder=None, precision="fp32", device="cpu", **values):
    """The extractor, and where its weights are."""
    card = card_of(name, folder, precision, **values)
    return from_card(card, device), card.weights and locate(card.weights)


def sounds(*seconds):
    random = np.random.default_rng(0)
    times = [np.arange(int(s * 16_000)) / 16_000 for s in seconds]
    voiced = [np.sin(1400 * t) * np.sin(9 * t) + 0.1 * random.normal(size=len(t)) for t in times]
    return [(0.3 * sound + 0.02).astype(np.float32) for sound in voiced]


def clips(*counts):
    random = np.random.default_rng(0)
    small = [random.integers(0, 256, (n, 9, 12 + n, 3), np.uint8) for n in counts]
    return [[f.repeat(8, 0).repeat(8, 1) for f in frames] for frames in small]


def portraits():
    """Clips with one face, with two, with a face in one frame only, and with none."""
    one, other = (np.array(miniatures._face(mood)) for mood in miniatures.MOODS[:2])
    both, blank = np.hstack([one, other]), np.full_like(one, 90)
    return [[one, other], [both], [blank, other], [blank]]
