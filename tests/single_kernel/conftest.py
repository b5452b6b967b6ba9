import pytest


@pytest.fixture(autouse=True)
def on_the_simulator(monkeypatch):
    monkeypatch.setenv("AIEPLUG_BACKEND", "sim")
