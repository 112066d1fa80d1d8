import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from suffice.cli.peer import app
from suffice_common import errors
from suffice_common.study import Study
from suffice_peer.config import DatasetConfig, PeerConfig
from tests.peer.site import ROWS, counts

EXAMPLE = Path(__file__).parents[2] / "deploy" / "peer.toml"


def run(site, *arguments, answer=None):
    arguments = [*arguments, "--config", str(site.file)]
    return CliRunner().invoke(app, arguments, input=answer, catch_exceptions=False).stdout


def test_serve_answers_until_sigterm_and_keeps_notes_out_of_its_log(site):
    site.write_rows([*ROWS, ["North", "12 gold bars", "no"]])
    command = [sys.executable, "-m", "suffice", "peer", "serve", "--config", site.file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as peer:
        try:
            log = ""
            for line in peer.stderr:
                log += line
                if "is serving" in line:
                    break
            port = re.search(r"127.0.0.1:(\d+)", log)[1]
            assert "suffice peer notes" in log
            assert "gold" not in log
            assert "gold" in run(site, "notes")
            site.configure(port=port)
            assert run(site, "health") == "serving\n"
            with site.dial(port) as caller:
                caller.admit()
                answer = caller.raw(counts())
            assert site.start().raw(counts()) == answer
        finally:
            peer.terminate()
        assert peer.wait(60) == 0


def test_budget_shows_what_was_spent_and_renew_asks_first(site):
    caller = site.start()
    caller.spend(caller.offer().study_rho, "first")
    text = run(site, "budget")
    assert all(part in text for part in ("epsilon 3.00 of 10", "fit: 7", "first", "'defaulted'"))
    run(site, "renew", answer="n\n")
    (report,) = json.loads(run(site, "budget", "--json"))
    assert report["spent_epsilon"] == pytest.approx(3)
    assert [(s["id"], s["releases"], s["values"]) for s in report["studies"]] == [("first", 1, 8)]
    run(site, "renew", answer="y\n")
    assert "fit: 8" in run(site, "budget")


def test_pending_shows_a_plan_as_text_until_it_is_decided(site):
    site.configure("allow_exact = true")
    caller = site.start()
    study = Study(
        peers=("bank",), layout="vertical", label="a\x1b[2J\nb", key=("\x9b",), exact=True
    )
    plan = caller.plan(exact=True).model_copy(update={"study": study})
    for name in "one", "two":
        caller.raw(plan, name)
    text = run(site, "pending")
    assert all(part in text for part in ("'income'", "no noise", r"a\x1b[2J\nb", plan.digest()))
    assert text.replace("\n", "").isprintable()
    with pytest.raises(errors.NotFound, match='Did you mean "one"'):
        run(site, "approve", "onee")
    run(site, "approve", "one")
    run(site, "reject", "two")
    assert run(site, "pending") == "No study awaits approval.\n"
    caller.ask(plan, "one")
    with pytest.raises(errors.Refused, match="rejected"):
        caller.ask(plan, "two")


def test_publish_needs_a_name_among_several_datasets(site):
    site.configure('[datasets.cards]\npath = "loans.csv"')
    caller = site.start()
    before = caller.offer().snapshot
    with pytest.raises(errors.InvalidConfig, match="loans, cards"):
        run(site, "publish")
    run(site, "publish", "loans")
    assert caller.offer().snapshot != before


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("path", "pth", "datasets.loans.pth"),
        ("path", "study_epsilon = 11\npath", "above"),
        ("path", "lifetime_epsilon = inf\npath", "lifetime_epsilon"),
        ("path", "delta = 0\npath", "delta"),
        (":0", "", "a host and a port"),
        ("datasets.loans", 'datasets."../up"', "datasets"),
        ('"bank"', "bank", "line 1"),
    ],
)
def test_a_wrong_setting_is_named(site, old, new, words):
    site.file.write_text(site.file.read_text().replace(old, new))
    with pytest.raises(errors.InvalidConfig, match=words):
        PeerConfig.load(site.file)


def test_the_example_config_shows_the_real_defaults():
    config = PeerConfig.load(EXAMPLE)
    assert config.state == EXAMPLE.parent / "state"
    assert config.listen == PeerConfig.model_fields["listen"].default
    for name in "study_epsilon", "lifetime_epsilon", "delta", "allow_exact":
        assert getattr(config.datasets["loans"], name) == DatasetConfig.model_fields[name].default
