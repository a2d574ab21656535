"""What must hold for every corpus, whichever reader made it."""

from collections import Counter

from affectflow.pipeline.corpora.corpus import SPLITS, Corpus, Utterance
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.errors import CorpusError, SettingsError


def name_neutral(reader: Reader, corpus: Corpus) -> None:
    """Tasks and classes match whatever their case. `null` takes back a reader's own choice."""
    tasks, where = {task.lower(): task for task in corpus.tasks}, reader.setting("neutral")
    for typed, given in reader.settings.neutral.items():
        if not (task := tasks.get(typed.lower())):
            raise SettingsError(
                f"{where} names `{typed}`, but the tasks of {corpus.name} are "
                f"{', '.join(corpus.tasks)}. Use those names."
            )
        names = {name.lower(): name for name in corpus.tasks[task].names}
        if given is not None and given.lower() not in names:
            raise SettingsError(
                f"{where} names `{given}`, but the classes of `{task}` are "
                f"{', '.join(names.values())}. Use one of those."
            )
        corpus.tasks[task] = corpus.tasks[task]._replace(neutral=given and names[given.lower()])


def select_tasks(reader: Reader, corpus: Corpus) -> None:
    settings = reader.settings
    for key in ("tasks", "labels", "continuous", "multilabel", "raters", "soft"):
        if unknown := [t for t in getattr(settings, key, None) or () if t not in corpus.tasks]:
            raise SettingsError(
                f"{reader.setting(key)} names `{unknown[0]}`, but the tasks of {corpus.name} are "
                f"{', '.join(corpus.tasks)}. Use those names."
            )
    for task in settings.continuous:
        if not corpus.tasks[task].continuous or task in settings.labels:
            raise SettingsError(
                f"{reader.setting('continuous')} names `{task}`, which has classes. Take it out."
            )
    for task in corpus.soft:
        if corpus.tasks[task].continuous or not any(task in u.ratings for u in corpus.utterances):
            raise SettingsError(
                f"{reader.setting('soft')} names `{task}`, but only classes from several raters "
                "can be soft labels. Take it out."
            )
    if settings.tasks:
        corpus.tasks = {task: corpus.tasks[task] for task in settings.tasks}
        for row in corpus.utterances:
            row.labels = {task: row.labels[task] for task in corpus.tasks if task in row.labels}
    corpus.caveats += [
        f"The `{task}` scores without neutral leave out the class `{labels.neutral}`."
        for task, labels in corpus.tasks.items()
        if labels.neutral not in (None, "neutral")
    ]


def check_rows(reader: Reader, corpus: Corpus) -> None:
    rows, settings = corpus.utterances, reader.settings
    ids = Counter(row.id for row in rows)
    if repeated := [id_ for id_, count in ids.items() if count > 1]:
        raise CorpusError(
            f"{corpus.root} has {len(repeated):,} duplicate id(s) (first: {repeated[0]}). "
            "Give each utterance its own."
        )
    if long := [row for row in rows if len(row.text) > settings.max_text_chars]:
        raise CorpusError(
            f"{corpus.root} has {len(long):,} text(s) of over {settings.max_text_chars:,} "
            f"characters (first: {long[0].id}, with {len(long[0].text):,}). Cut them into "
            f"utterances, or raise {reader.setting('max_text_chars')}."
        )
    turns = Counter(row.dialogue for row in rows)
    if crowded := [name for name, count in turns.items() if count > settings.max_dialogue_turns]:
        raise CorpusError(
            f"{corpus.root} has {len(crowded):,} dialogue(s) of over "
            f"{settings.max_dialogue_turns:,} utterances (first: {crowded[0]}, with "
            f"{turns[crowded[0]]:,}). Divide them, or raise {reader.setting('max_dialogue_turns')}."
        )


def check_labels(reader: Reader, corpus: Corpus) -> None:
    for task, labels in corpus.tasks.items():
        if labels.continuous:
            _check_scale(reader, corpus, task)
            continue
        if len(labels.names) < 2:
            raise CorpusError(
                f"The task `{task}` of {corpus.root} has {len(labels.names)} class(es), and needs "
                f"two. Label more rows, or leave it out of {reader.setting('tasks')}."
            )
        _check_test_shapes_nothing(reader, corpus, task)
    main = next(iter(corpus.tasks))
    labelled = {row.split for row in corpus.utterances if main in row.labels}
    if bare := [split for split in SPLITS if split not in labelled]:
        raise CorpusError(
            f"The {bare[0]} split of {corpus.root} has no row with a label for `{main}`. Label "
            "some, or move labelled rows into it. `affectflow predict` takes unlabelled rows."
        )


def _said(corpus: Corpus, task: str) -> list[tuple[Utterance, tuple[str, ...]]]:
    """Every rating, or else every label, with its row."""
    return [
        (row, label)
        for row in corpus.utterances
        for label in row.ratings.get(task) or filter(None, [row.labels.get(task)])
    ]


def _check_scale(reader: Reader, corpus: Corpus, task: str) -> None:
    values = [(row.split, float(label[0])) for row, label in _said(corpus, task)]
    seen = {value for split, value in values if split != "test"}
    if len(seen) == 1:
        raise CorpusError(
            f"Every train and dev row of {corpus.root} has the same `{task}`, so nothing can be "
            f"learnt. Label more rows, or leave it out of {reader.setting('tasks')}."
        )
    declared = reader.published_classes or task in reader.settings.continuous
    only_test = any(value % 1 for _, value in values) and not any(value % 1 for value in seen)
    if seen and only_test and not declared:
        raise CorpusError(
            f"Only test rows of {corpus.root} have decimals as their `{task}`. Correct them, or "
            f"list the task in {reader.setting('continuous')}."
        )


def _check_test_shapes_nothing(reader: Reader, corpus: Corpus, task: str) -> None:
    """A model's classes, and whether it gives several at once, may not come from test labels."""
    said = _said(corpus, task)
    if not (seen := {label for row, label in said if row.split != "test"}):
        return
    if max(map(len, seen)) == 1 and (odd := {u.id: x for u, x in said if len(x) > 1}):
        raise CorpusError(
            f"{len(odd):,} test row(s) of {corpus.root} have several labels for `{task}`, and no "
            f"train or dev row has (first: {next(iter(odd))}). Give them one each."
        )
    names = {name for labels in seen for name in labels}
    odd = {row.id: label for row, label in said if not names.issuperset(label)}
    if odd and not reader.published_classes and task not in reader.settings.labels:
        id_, label = next(iter(odd.items()))
        raise CorpusError(
            f"{len(odd):,} test row(s) of {corpus.root} have a class of `{task}` that no train or "
            f"dev row has (first: {id_}, with {'|'.join(label)}). Correct "
            f"them, or list the classes in {reader.setting('labels')}."
        )
