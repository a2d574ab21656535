"""A result in a few lines, for the terminal."""

from collections.abc import Mapping

from affectflow.pipeline.corpora.corpus import SPLITS
from affectflow.pipeline.features.coverage import Masked, describe_masked
from affectflow.pipeline.reports.result import ResultCard, digits

PRINTED = (
    *("micro_f1_without_neutral", "weighted_f1", "accuracy", "micro_f1", "samples_f1"),
    *("ccc", "pearson", "mae"),
)


def describe(result: ResultCard, masked: Mapping[str, list[Masked]]) -> str:
    seeds = len(result.provenance.settings["seeds"])
    lines = [f"\n{result.corpus}, {result.model}: mean ± deviation over {seeds} seed(s)"]
    for split in SPLITS:
        for task, scores in (getattr(result, split) or {}).items():
            shown = ((metric, scores.overall.get(metric), digits(metric)) for metric in PRINTED)
            cells = [f"{metric} {x.mean:5.{n}f} ± {x.std:.{n}f}" for metric, x, n in shown if x]
            lines.append(f"  {split:5}  {task:10} " + "   ".join(cells))
    notes = [describe_masked(modality, rows) for modality, rows in masked.items() if rows]
    notes += [*result.about_heads(), *result.caveats]
    lines += [f"  {line}" for note in notes for line in note.splitlines()]
    return "\n".join(lines) + "\n"
