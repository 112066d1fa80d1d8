import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import typer

import suffice
from suffice.cli import app
from suffice_common import audit
from suffice_common.cells import Cells
from suffice_common.parts import SHARES, model_id, score_part
from suffice_peer.admin import set_paused
from tests.federation import STUDY

FOR_MACHINES = {"GET /healthz", "GET /readyz", "GET /metrics"}
ROW = {"age_band": "40+", "income": 30_000, "claims": 3}


def save(name, fields):
    Path(name).write_text(json.dumps(fields))


def parts(model):
    rows = {name: Cells.of([value]) for name, value in ROW.items()}
    for peer in STUDY["peers"]:
        part = score_part(model.file, peer, rows)
        logits = {share: getattr(part, share)[0].tolist() for share in SHARES}
        yield {"reference": "A-17", "model": model_id(model.file), "peer": peer, **logits}


def analyst_tour(command):
    save("study.json", STUDY)
    assert "income" in command("peers").out
    assert json.loads(command("peers bank --json").out)["online"]
    assert "It can run." in command("study check study.json").out
    trained = command("study train study.json --out model.json --json")
    study = json.loads(trained.out)["id"]
    assert f"started {study}" in trained.err
    model = suffice.Model.load("model.json")
    assert json.loads(command(f"study model {study} --json").out) == json.loads(model.to_json())
    assert "succeeded" in command(f"study status {study}").out
    assert study in command("study list --state succeeded").out
    assert "Privacy" in command(f"study wait {study}").out

    save("rows.json", {"rows": [ROW]})
    save("parts.json", {"parts": list(parts(model))})
    chance = f"{model.predict_proba([ROW])[0, 1]:.4f}"
    assert re.search(
        f"{chance} .*income", command(f"study predict {study} rows.json --explain").out
    )
    assert re.search(f"A-17 .*{chance}", command(f"study combine {study} parts.json").out)
    command(f"study refit {study} --peer bank --out bank.json")
    assert "claims" not in suffice.Model.load("bank.json").columns
    table = json.loads(command(f"study releases {study} bank --json").out)[0]
    shown = command(f"study releases {study} bank {table['name']}").out
    assert len(shown.splitlines()) == 1 + len(table["rows"])

    save("exact.json", STUDY | {"exact": True})
    waiting = command("study start exact.json").out.strip()
    assert command(f"study releases {waiting}").out == "Nothing has left any peer.\n"
    assert "cancelled" in command(f"study cancel {waiting}").out
    assert "cancelled" in command(f"study wait {waiting}", code=4).err
    command(f"admin delete-study {waiting} --yes")
    command(f"study status {waiting}", code=4)


def admin_tour(command, running):
    Path("token").write_text(command("admin token dashboard --role viewer").out)
    assert "viewer" in command("whoami --token-file token").out
    assert "forbidden" in command("admin list tokens --token-file token", code=3).err
    assert "dashboard" in command("admin list tokens").out
    command("admin revoke token dashboard")
    command("whoami --token-file token", code=3)
    invitation = json.loads(command("admin invite clinic --json").out)
    command(f"admin revoke invitation {invitation['id']}")
    assert "revoked" in command("admin list invitations").out
    running.join("hospital", {"a": [1, 2], "b": [3, 4]})
    command("admin revoke peer hospital")
    assert json.loads(command("admin list peers --json").out)[0]["revoked_at"]
    assert "token.revoked" in command("admin audit").out
    head = json.loads(command("admin verify-audit --json").out)
    command("admin export-audit --out audit.jsonl")
    assert audit.verify(Path("audit.jsonl").read_text().splitlines(), head["hash"]).number


def test_every_operation_of_the_api_has_a_command(command, running, monkeypatch):
    """Commands go through `Client`, so each operation has a method there too."""
    paths = running.client.get("/openapi.json").json()["paths"]
    sent, send = set(), httpx.Client.send

    def noting(self, request, **options):
        # A fixed path, such as /studies/check, goes before a pattern that it would also fit.
        fits = [p for p in paths if re.fullmatch(re.sub("{.*?}", "[^/]+", p), request.url.path)]
        sent.add(f"{request.method} {min(fits, key=lambda path: path.count('{'), default='')}")
        return send(self, request, **options)

    monkeypatch.setattr(httpx.Client, "send", noting)
    analyst_tour(command)
    admin_tour(command, running)
    operations = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert operations - sent == FOR_MACHINES


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ({"shard": ["age_band"]}, "shared"),
        ({"Epsilon": 1}, "epsilon"),
        ({"supervision": {"kind": "noisy", "transitions": "estimate"}}, "transition"),
        ({"columns": {"peers": {"knot": [0, 1]}}}, "knots"),
        ({"shared": ["age_bnd"]}, "age_band"),
        ({"peers": ["bank", "insurerr"]}, "insurer"),
    ],
)
def test_a_misspelling_gets_a_suggestion(command, change, hint):
    save("study.json", STUDY | change)
    assert f'Did you mean "{hint}"?' in command("study check study.json", code=1).err


def test_a_paused_peer_is_shown_as_paused(command, running):
    set_paused(running.configs["bank"], True)
    try:
        states = dict(line.split()[:2] for line in command("peers").out.splitlines())
    finally:
        set_paused(running.configs["bank"], False)
    assert (states["bank"], states["insurer"]) == ("paused", "online")


@pytest.mark.parametrize("name", ["predict", "combine"])
def test_a_table_in_place_of_json_points_to_the_local_command(command, name):
    Path("rows.CSV").write_text("income,claims\n30000,3\n")
    refusal = command(f"study {name} ID rows.CSV", code=1).err
    assert f"`suffice {name} model.json rows.CSV`" in refusal


def test_proportions_come_from_a_table(command):
    bags = {"shared": [], "supervision": {"kind": "proportions", "bags": ["age_band"]}}
    save("study.json", STUDY | bags)
    Path("shares.csv").write_text("age_band,0,1\n18-29,0.9,0.1\n30-39,0.5,0.5\n40+,0.2,0.8\n")
    status = json.loads(command("study start study.json --proportions shares.csv --json").out)
    assert status["study"]["supervision"]["proportions"][2]["shares"] == {"0": 0.2, "1": 0.8}


def test_no_budget_goes_to_a_model_that_cannot_be_saved(command, client):
    save("study.json", STUDY)
    before = len(list(client.studies()))
    for out in ("absent/model.json", "study.json"):
        assert "--out" in command(f"study train study.json --out {out}", code=1).err
    assert len(list(client.studies())) == before


def test_exports_and_reports(command, model, running):
    model.save("model.json")
    query = command("export model.json --format sql --table cases --id age_band").out
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE cases AS SELECT '40+' age_band, 30000 income, 3 claims")
        band, _, _, chance = database.execute(query).fetchone()
    assert (band, chance) == ("40+", pytest.approx(model.predict_proba([ROW])[0, 1]))
    command("export model.json --format onnx --out model.onnx")
    assert Path("model.onnx").read_bytes() == model.to_onnx()
    assert command("export model.json --format scorecard").out.startswith("column,kind,value")
    assert "--table" in command("export model.json --format sql", code=1).err
    assert "also an input" in command("report model.json --out model.json", code=1).err
    command("report model.json --out report.html")
    assert "Predicting “defaulted”" in Path("report.html").read_text("utf-8")
    Path("peer.toml").write_text(
        f'name = "bank"\nstate = "{running.configs["bank"].state}"\n'
        f'tls = "{running.configs["bank"].tls}"\n'
        f'[datasets.data]\npath = "{running.configs["bank"].datasets["data"].path}"\n'
    )
    assert model.study_id in command("peer report").out


def test_the_committed_schema_is_current(command):
    committed = Path(__file__).parents[2] / "docs" / "study.schema.json"
    refresh = "Run: suffice study schema > docs/study.schema.json"
    assert command("study schema").out == committed.read_text(), refresh


def test_the_example_in_each_help_text_parses():
    root = typer.main.get_command(app)
    groups = [root, *(each for each in root.commands.values() if hasattr(each, "commands"))]
    leaves = [leaf for group in groups for leaf in group.commands.values()]
    examples = [leaf for leaf in leaves if (leaf.epilog or "").startswith("Example: suffice ")]
    assert len(examples) > 20
    for leaf in examples:
        words = leaf.epilog.partition(">")[0].split()
        leaf.make_context(leaf.name, words[words.index(leaf.name) + 1 :])


def test_the_package_and_the_command_import_nothing_heavy():
    code = "import sys, suffice.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "polars", "httpx", "grpc"} & set(loaded)


def test_a_summary_for_the_terminal_loads_no_templates():
    code = "import sys, suffice_common.report.summary; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
