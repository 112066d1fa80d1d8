import sys
from types import SimpleNamespace

import pytest

import suffice
from suffice.cli import main
from tests.federation import STUDY, Federation, small_tables


@pytest.fixture(scope="package")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    with Federation(folder, small_tables(), lifetime_epsilon=50, allow_exact=True) as started:
        yield started


@pytest.fixture(scope="package")
def client(running):
    with suffice.Client(str(running.client.base_url), running.token("admin", "client")) as made:
        yield made


@pytest.fixture(scope="package")
def model(client):
    return client.train(STUDY)


@pytest.fixture
def command(running, monkeypatch, capsys, tmp_path):
    """Runs `suffice` in an empty folder, with an admin's token in the environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUFFICE_URL", str(running.client.base_url))
    monkeypatch.setenv("SUFFICE_TOKEN", running.token("admin", "command"))

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["suffice", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == code, err
        return SimpleNamespace(out=out, err=err)

    return run
