import pytest

import affectflow


@pytest.fixture(scope="session")
def odpfa(built):
    return affectflow.Predictor(built.path / "results/own_odpfa/seed0")


@pytest.fixture(scope="session")
def delta(built):
    return affectflow.Predictor(built.path / "results/own_delta/seed0")
