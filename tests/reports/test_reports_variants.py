import pytest

from affectflow.pipeline.errors import SettingsError
from affectflow.pipeline.settings.layers import flat
from affectflow.pipeline.settings.project import Project


def changed(settings, model, variant):
    full, other = (
        flat(settings.model(n).settings.model_dump()) for n in (model, f"{model}--{variant}")
    )
    return {key: value for key, value in other.items() if full[key] != value}


@pytest.mark.parametrize(
    ("model", "variant", "expected"),
    [
        ("odpfa", "no-dis", {"dis": 0}),
        ("odpfa", "no-pa", {"pa": 0}),
        ("odpfa", "no-cross", {"cross": 0}),
        ("odpfa-paper", "no-pro", {"projection": False}),
        ("odpfa-paper", "rec-0p0003", {"rec": 0.0003}),
        *(("delta", f"no-{x}", {f"{x}.enabled": False}) for x in ("dfd", "mdw", "iga", "htbi")),
        ("delta", "second-task", {"tasks": ["second"]}),
        ("delta", "htbi-layers-5", {"htbi.layers": 5}),
        ("linear", "audio-video", {"modalities": ["audio", "video"]}),
    ],
)
def test_a_variant_changes_only_what_it_names(model, variant, expected):
    assert changed(Project().top, model, variant) == expected


def test_a_users_model_inherits_adds_and_drops_ablations():
    own = {"no-dis": {"enabled": False}, "shallow": {"set": {"layers": 9}}}
    values = {"models": {"Mine": {"base": "odpfa", "lr": 0.5}}}
    settings = Project(values=values | {"studies": {"ablations": {"Mine": own}}}).top

    assert changed(settings, "Mine", "shallow") == {"layers": 9}
    assert settings.model("Mine--no-pa").settings.lr == 0.5
    assert "no-dis" not in settings.studies.ablations_of(settings.models, "Mine")
    assert "shallow" not in settings.studies.ablations_of(settings.models, "odpfa")


@pytest.mark.parametrize(
    ("studies", "model", "message"),
    [
        ({}, "odpfa--no-diss", "nearest valid name is `no-dis`"),
        ({"ablations": {"odpfa": {"x": {"sett": {}}}}}, "odpfa", "odpfa.x.sett.*`set`"),
        ({"ablations": {"odpfa": {"x": {"set": {"layer": 1}}}}}, "odpfa--x", "`layers`"),
        ({"ablations": {"odpfa": {"x": 1}}}, "odpfa", "studies.ablations.odpfa.x"),
        ({"sweeps": {"odpfa": {"lr": {}}}}, "odpfa", "lr.values` must be set"),
        ({"bootstrap": {"level": 95}}, "odpfa", "studies.bootstrap.level"),
    ],
)
def test_a_bad_study_is_explained(studies, model, message):
    with pytest.raises(SettingsError, match=message):
        Project(values={"studies": studies}).top.model(model)
