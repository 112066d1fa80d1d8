"""`suffice peer init` and `suffice peer check`."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common.errors import InvalidConfig
from suffice_peer.config import PeerConfig


def peer(*arguments):
    return CliRunner().invoke(app, ["peer", *arguments], catch_exceptions=False).output


@pytest.fixture(autouse=True)
def visits(tmp_path, monkeypatch):
    """A synthetic export with two rows for each patient."""
    monkeypatch.chdir(tmp_path)
    lines = ['row;Patient No;ref;E-mail;remarks;"fee ""net""";seen;paid;ward']
    for n in range(200):
        fee = "ask" if n == 7 else f"1.{n:03},50"
        lines.append(
            f"{n};{7 * (n // 2)};C-{n * 31};p{n}@example.org;Said that it hurt {n} times;{fee};"
            f"{n % 28 + 1}/03/2024;03/{n % 28 + 1}/2024;{'AB'[n % 2]}"
        )
    Path("visits 2024.csv").write_text("\n".join(lines))
    Path("etc").mkdir()


def test_init_offers_no_identifier_and_fixes_the_format():
    peer("init", "visits 2024.csv", "--config", "etc/peer.toml", "--name", "clinic")
    config = PeerConfig.load(Path("etc/peer.toml"))
    dataset = config.datasets["visits_2024"]
    assert config.name == "clinic"
    assert dataset.path.samefile("visits 2024.csv")
    assert dataset.columns == ('fee "net"', "seen", "paid", "ward")
    assert (dataset.person, dataset.decimal) == ("Patient No", ",")
    assert [dataset.column[name].date_order for name in ("seen", "paid")] == ["dmy", "mdy"]


def test_init_keeps_the_options_and_overwrites_nothing():
    Path("bare.csv").write_bytes("é,1\né,2\n".encode("cp1252"))
    peer("init", "bare.csv", "--encoding", "cp1252", "--names", "letter,n", "--missing", "2")
    assert '"letter"' in peer("check")
    before = Path("peer.toml").read_text()
    with pytest.raises(InvalidConfig, match="exists"):
        peer("init", "visits 2024.csv")
    assert Path("peer.toml").read_text() == before


def test_check_shows_readings_and_bad_cells_and_publishes_nothing():
    peer("init", "visits 2024.csv")
    report = peer("check")
    assert "200 rows" in report
    assert '"1.000,50" -> "1000.5"' in report
    assert '"03/2/2024" -> "2024-03-02"' in report
    assert '"ask" (line 9)' in report
    assert 'Not offered: "row", "Patient No", "ref", "E-mail", "remarks"' in report
    assert not Path("state").exists()
