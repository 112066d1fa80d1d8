"""Scoring without pooling, explaining and validating, through the commands and the REST API."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score
from typer.testing import CliRunner

from suffice.cli import app
from suffice_common.errors import InvalidRequest, UnknownColumn, UnreadableTable
from tests.federation import Federation
from tests.learning.people import OWN, dealt, people, pooled

TRAIN, TEST = people(8_000, echo=0.5), people(1_500, seed=1, echo=0.5)
JOINED = pl.DataFrame(TEST).with_columns(case=pl.Series([f"{k:05}" for k in range(1_500)]))
STUDY = {"peers": list(OWN), "layout": "vertical", "label": "y", "shared": ["band"], "exact": True}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    table = TRAIN | {"code": np.arange(8_000)}
    folder = tmp_path_factory.mktemp("parts")
    with Federation(folder, dealt(table, also=("band", "code")), allow_exact=True) as running:
        yield running, running.run(**STUDY, key=["code"])


@pytest.fixture(autouse=True)
def files(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    running, study = trained
    Path("model.json").write_text(running.service.model(study).model_dump_json())
    JOINED.write_csv("joined.csv")
    for seed, (peer, own) in enumerate(OWN.items()):
        view = JOINED.select("case", "band", *own)
        (view.sample(fraction=1, shuffle=True, seed=seed) if seed else view).write_csv(
            f"{peer}.csv"
        )
        run(f"score-part model.json {peer}.csv --peer {peer} --id case --out {peer}.part")


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


def table(command):
    texts = dict.fromkeys(["reference", "case"], pl.String)
    return pl.read_csv(
        io.StringIO(text := run(command)),
        schema_overrides={k: v for k, v in texts.items() if text.startswith(k)},
    )


def edit(path, change):
    change(pl.read_csv(path, infer_schema=False)).write_csv(path)


def test_the_parts_add_up_to_the_prediction_for_the_joined_row():
    combined, whole = (
        table("combine model.json bank.part insurer.part"),
        table("predict model.json joined.csv"),
    )
    assert combined["reference"].to_list() == JOINED["case"].to_list()
    assert combined["prediction"].to_list() == whole["prediction"].to_list()
    assert combined["p_1"].to_numpy() == pytest.approx(whole["p_1"].to_numpy(), abs=1e-12)


def test_a_missing_part_or_column_is_refused_unless_asked_for():
    with pytest.raises(InvalidRequest, match='"insurer" gave no part for "00000" and 1,499 more'):
        run("combine model.json bank.part")
    with pytest.raises(UnknownColumn, match=r'no column "c", "d".*--partial'):
        run("predict model.json bank.csv")
    JOINED.select("band", "a", "c").write_csv("odd.csv")
    with pytest.raises(UnknownColumn, match="no peer's columns in full"):
        run("predict model.json odd.csv --partial")


def test_the_columns_at_hand_get_their_own_calibrated_model():
    alone = table("predict model.json bank.csv --partial")["p_1"].to_numpy()
    assert np.abs(alone - pooled(TRAIN, TEST, "ab")[:, 1]).mean() < 0.02
    edit("insurer.part", lambda part: part.filter(pl.col("reference") >= "00100"))
    mixed = table("combine model.json bank.part insurer.part --partial")
    whole = table("predict model.json joined.csv")["p_1"].to_numpy()
    assert mixed["p_1"].to_numpy() == pytest.approx([*alone[:100], *whole[100:]], abs=1e-12)
    assert mixed["peers"].to_list() == ["bank"] * 100 + ["bank insurer"] * 1_400


def test_parts_of_another_model_are_refused(trained):
    running, study = trained
    other = running.client.post(f"/v1/studies/{study}/refit", json={"penalty": 50}).json()["id"]
    Path("other.json").write_text(running.service.model(other).model_dump_json())
    run("score-part other.json bank.csv --peer bank --id case --out bank.part")
    with pytest.raises(InvalidRequest, match=r"bank\.part was scored with a different model"):
        run("combine model.json bank.part insurer.part")


def test_a_repeated_reference_or_peer_is_refused():
    with pytest.raises(InvalidRequest, match='second part from peer "bank"'):
        run("combine model.json bank.part bank.part")
    for path in ("bank.csv", "bank.part"):
        edit(path, lambda rows: pl.concat([rows, rows[7]]))
    for command in (
        "score-part model.json bank.csv --peer bank --id case",
        "combine model.json bank.part",
    ):
        with pytest.raises(UnreadableTable, match='the reference "00007" twice'):
            run(command)


def test_the_rest_api_adds_parts_and_explains(trained):
    running, study = trained
    parts = [
        {name: row[name] for name in ("reference", "model", "peer")}
        | {
            share: [float(row[f"{share}_{k}"]) for k in (0, 1)]
            for share in ("shared", "joint", "alone")
        }
        for peer in OWN
        for row in pl.read_csv(f"{peer}.part", infer_schema=False).sort("reference")[:2].to_dicts()
    ]

    def post(route, **body):
        return running.client.post(f"/v1/studies/{study}/{route}", json=body).json()

    whole = table("predict model.json joined.csv --explain")
    combined = post("combine", parts=parts)["predictions"]
    assert [each["reference"] for each in combined] == ["00000", "00001"]
    assert [each["probabilities"]["1"] for each in combined] == pytest.approx(
        whole["p_1"][:2].to_list()
    )
    assert "twice" in post("combine", parts=parts * 2)["detail"]
    assert "gave no part" in post("combine", parts=parts[:2])["detail"]
    (own,) = post("predict", rows=JOINED[:1].select("band", "a", "b").to_dicts(), partial=True)[
        "predictions"
    ]
    (one,) = post("combine", parts=parts[:1], partial=True)["predictions"]
    assert own["probabilities"] == pytest.approx(one["probabilities"])
    (explained,) = post("predict", rows=JOINED[:1].to_dicts(), explain=True)["predictions"]
    assert explained["reasons"][0]["column"] == whole["reason_1"][0]


def test_a_reason_is_what_blanking_its_column_would_change():
    explained = table("predict model.json joined.csv --explain")
    sign = np.where(explained["prediction"] == 1, 1, -1)
    effects = []
    for name in ["a", "b", "band", "c", "d"]:
        JOINED.with_columns(pl.lit(None).alias(name)).write_csv("blanked.csv")
        odds = [
            (t["p_1"] / t["p_0"]).log()
            for t in (explained, table("predict model.json blanked.csv"))
        ]
        effects.append(sign * (odds[0] - odds[1]).to_numpy())
    largest = np.take_along_axis(np.array(effects), np.abs(effects).argmax(axis=0)[None], 0)[0]
    assert np.mean(np.abs(explained["effect_1"].to_numpy() - largest) < 0.05) > 0.97
    assert (explained["effect_1"].abs() >= explained["effect_3"].abs()).all()


def test_evaluate_gives_scikit_learns_figures():
    p = table("predict model.json joined.csv")["p_1"].to_numpy()
    figures = json.loads(run("evaluate model.json joined.csv --json"))
    assert figures["auc"]["value"] == pytest.approx(roc_auc_score(TEST["y"], p))
    assert figures["brier"]["value"] == pytest.approx(brier_score_loss(TEST["y"], p))
    draws = np.random.default_rng(0).integers(1_500, size=(200, 1_500))
    spread = np.std([roc_auc_score(TEST["y"][each], p[each]) for each in draws])
    assert figures["auc"]["high"] - figures["auc"]["low"] == pytest.approx(3.92 * spread, rel=0.2)
    assert f"AUC          {figures['auc']['value']:.3f}" in run("evaluate model.json joined.csv")


def test_evaluate_names_a_label_that_is_no_class():
    JOINED.with_columns(y=pl.col("y") + 1).write_csv("joined.csv")
    with pytest.raises(UnreadableTable, match=r'label "2" \(line \d+\) is none of the model'):
        run("evaluate model.json joined.csv")
