"""Weak labels through real peers: the REST API, `simulate`, and the manual's own examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from suffice.proportions import with_proportions
from suffice_common.errors import InvalidStudy
from suffice_common.model import ModelFile
from suffice_common.study import Study
from suffice_common.supervision import Supervision
from suffice_coordinator.methods.pairings import PAIRINGS, pairings_table
from tests.federation import as_file
from tests.memory import Memory, rows_of
from tests.weak import people as kinds
from tests.weak.people import COLUMNS, people

DOCS = Path(__file__).parents[2] / "docs"
BY_REGION = {"supervision": {"kind": "proportions", "bags": ["region"]}}


def test_rest_trains_refits_for_free_and_refuses_before_spending(federation):
    crowd = people()
    weak = kinds.noisy(crowd)
    running = federation(weak.tables(crowd, "vertical"))
    study = {"peers": ["p0", "p1"], "layout": "vertical", "label": "y", "columns": COLUMNS}
    before, same = running.remaining(), {"0": 0.5, "1": 0.5}
    singular = {"kind": "noisy", "transition": {"0": same, "1": same}}
    refused = running.client.post("/v1/studies", json=study | {"supervision": singular})
    assert (refused.status_code, running.remaining()) == (422, before)
    assert "singular" in refused.text

    perfect = {"kind": "noisy", "transition": {"0": {"0": 1}, "1": {"1": 1}}}
    created = running.client.post("/v1/studies", json=study | {"supervision": perfect}).json()
    running.finish(created["id"])
    spent, changes = running.remaining(), {"supervision": weak.supervision}
    refit = running.client.post(f"/v1/studies/{created['id']}/refit", json=changes).json()
    first, second = (running.service.model(each["id"]) for each in (created, refit))
    assert crowd.error(second) < crowd.error(first) / 2
    assert running.remaining() == spent


def test_simulate_reads_proportions_from_a_file(tmp_path):
    crowd = people()
    weak = kinds.bagged(crowd, estimator="amm_min")
    given = weak.supervision.pop("proportions")
    lines = [f"{b['bag'][0]};{b['bag'][1]};{100 * b['shares']['1']:.1f}%" for b in given]
    (tmp_path / "rates.csv").write_text("\n".join(["Region;Year;1", *lines]).replace(".", ","))
    study = {"peers": ["p"], "layout": "horizontal", "label": "y", "classes": ["0", "1"]}
    (tmp_path / "study.json").write_text(json.dumps(study | {"supervision": weak.supervision}))
    as_file(crowd.features | weak.columns, tmp_path / "p.csv")
    command = "simulate --study study.json --peer p=p.csv --proportions rates.csv --out model.json"
    subprocess.run([sys.executable, "-m", "suffice", *command.split()], cwd=tmp_path, check=True)
    model = ModelFile.parse((tmp_path / "model.json").read_text())
    assert model.columns == ["a", "b", "c", "d"]
    assert crowd.error(model) < 0.15


def read(tmp_path, text, study=BY_REGION):
    (tmp_path / "shares.csv").write_text(text)
    return with_proportions(study, tmp_path / "shares.csv")["supervision"]["proportions"]


def test_each_other_column_of_the_file_is_a_class(tmp_path):
    assert read(tmp_path, "region,0,1\nNorth,0.8,0.2\n\n0800,1,\nSouth,,\n") == [
        {"bag": ("North",), "shares": {"0": 0.8, "1": 0.2}},
        {"bag": ("0800",), "shares": {"0": 1}},
        {"bag": ("South",), "shares": {}},
    ]


@pytest.mark.parametrize(
    ("text", "study", "message"),
    [
        ("region,yes\nNorth,0.2\n", BY_REGION, "named after each class"),
        ("region,no,yes\nNorth,0.8,high\n", BY_REGION, 'row 2: the share of "yes" is not a number'),
        ("region,no,yes\nNorth,0.8,0.2\n", {}, 'of kind "proportions"'),
    ],
)
def test_a_file_that_gives_no_shares_is_refused(tmp_path, text, study, message):
    with pytest.raises(InvalidStudy, match=message):
        read(tmp_path, text, study)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_manual_has_the_pairings_and_a_valid_example_of_every_kind():
    assert pairings_table() in (DOCS / "weak-labels.md").read_text()
    studies = [
        Study(
            peers=["bank", "insurer"], layout="horizontal", label="y", supervision=json.loads(text)
        )
        for text in blocks("weak-labels.md", "json")
    ]
    every = {kind.model_fields["kind"].default for kind in Supervision.__origin__.__args__}
    assert {study.supervision.kind for study in studies} | {"clean"} == set(PAIRINGS) == every


def test_the_manuals_examples_find_the_true_share(capsys):
    """One goes through the manual's own `learn`. Starting a federation for each would be slow."""
    names = {}
    exec(blocks("weak-labels.md", "python")[0], names)
    assert set(names["examples"]) | {"clean"} == set(PAIRINGS)
    columns, settings = names["examples"]["partial"]
    names["learn"]("partial", columns, **settings)
    exec(blocks("sklearn.md", "python")[0], {})
    shares = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    everyone = {"fever": names["fever"]}
    for kind, (columns, settings) in names["examples"].items():
        rows = settings.pop("rows", slice(None))
        table = {name: values[rows] for name, values in (everyone | columns).items()}
        model = Memory(
            {"clinic": table}, label="ill", supervision={"kind": kind, **settings}
        ).train()
        shares.append(model.probabilities(rows_of(everyone))[:, model.classes.index("yes")].mean())
    assert shares == pytest.approx([0.3] * 12, abs=0.07)
