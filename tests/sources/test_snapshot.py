import json
import pickle
import random
import stat
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydantic import ValidationError

from suffice_common.encoding import Declaration
from suffice_common.errors import (
    SnapshotChanged,
    StoreUnavailable,
    UnknownColumn,
    UnreadableTable,
    VersionMismatch,
)
from suffice_peer.config import DatasetConfig
from suffice_peer.sources.config import SourceConfig
from suffice_peer.sources.snapshot import open_snapshot, publish, stored_snapshot
from tests.tables.reading import shrink_batches, stored

TABLE = "Age,City,secret\n30,Bern,hidden-1\n40.5,Oslo,hidden-2\n,,\n70000,,hidden-3\n"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def source(tmp_path):
    def write(content=TABLE, **settings):
        (tmp_path / "table.csv").write_text(content)
        return SourceConfig(path="table.csv", **settings).relative_to(tmp_path)

    return write


def fingerprints(snapshot):
    return np.concatenate([chunk.fingerprints() for chunk in snapshot.chunks]).tolist()


def test_it_offers_what_was_declared_and_nothing_inferred(source, folder):
    column = {"city": {"rename": "Town", "levels": ["Bern"]}}
    snapshot = publish(source(columns=["town", "AGE"], column=column), folder)
    assert snapshot.columns == {"Age": Declaration(), "Town": Declaration(levels=["Bern"])}
    assert stored(snapshot) == {"Age": [30, 40.5, 70000], "Town": ["Bern", "Oslo", None]}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert pickle.loads(pickle.dumps(snapshot.chunks[0])).cells("age").numbers[0] == 30


def test_it_outlives_its_source_and_changes_of_budget(source, folder):
    config = source()
    first = open_snapshot(config, folder)
    assert first.notes == ()
    config.path.write_text("Age\n1\n")
    again = open_snapshot(DatasetConfig(path=config.path, study_epsilon=1), folder)
    assert (again.id, stored(again)) == (first.id, stored(first))
    assert "has changed" in again.notes[0]
    assert stored(publish(config, folder)) == {"Age": [1]}
    with pytest.raises(SnapshotChanged):
        first.chunks[0].cells("age")


def test_a_column_taken_off_offer_is_gone_from_the_disk(source, folder):
    def on_disk():
        return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())

    first = open_snapshot(source(), folder)
    assert b"hidden" in on_disk()
    second = open_snapshot(source(columns=["age"]), folder)
    assert second.id != first.id
    assert b"hidden" not in on_disk()
    assert stored_snapshot(source(), folder) is None
    with pytest.raises(UnknownColumn):
        second.chunks[0].cells("secret")


@pytest.mark.parametrize("content", ["Age,City\n", "Age,City\n,\n", "Age,City\n1,2\n1,2\n1,2,3\n"])
def test_a_failed_publication_leaves_the_old_snapshot(source, folder, content):
    first = publish(source(), folder)
    files = set(folder.rglob("*"))
    with pytest.raises(UnreadableTable):
        publish(source(content), folder)
    assert open_snapshot(source(content), folder).id == first.id
    assert set(folder.rglob("*")) == files


def test_those_who_open_it_at_once_share_one_snapshot(source, folder):
    config = source()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: open_snapshot(config, folder).id, range(4)))) == 1


def test_a_newer_or_damaged_snapshot_is_refused(source, folder):
    chunk = publish(source(), folder).chunks[0]
    chunk.path.write_bytes(chunk.path.read_bytes()[:-5])
    with pytest.raises(StoreUnavailable):
        chunk.cells("secret")
    (folder / "snapshot.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(VersionMismatch, match="format 2"):
        open_snapshot(source(), folder)
    (folder / "snapshot.json").write_text("{")
    with pytest.raises(StoreUnavailable):
        open_snapshot(source(), folder)


def test_fingerprints_follow_content_and_are_uniform(source, folder, monkeypatch):
    shrink_batches(monkeypatch, 500)
    rows = [(n // 50, f"Straße {n % 50}") for n in range(4_000)]
    plain = fingerprints(publish(source("n,t\n" + "".join(f"{n},{t}\n" for n, t in rows)), folder))
    other = "T;N\n" + "".join(f"{t.upper().replace(' ', '  ')};{n},0\n" for n, t in rows[::-1])
    assert fingerprints(publish(source(other), folder)) == plain[::-1]
    assert len(set(plain)) == len(rows)
    assert all(200 < count < 300 for count in Counter(h >> 60 for h in plain).values())


def test_each_person_keeps_the_same_rows_in_any_order(source, folder, monkeypatch):
    shrink_batches(monkeypatch, 100)
    rows = [f"p{n},{n},v{n}-{visit}" for n in range(150) for visit in range(n % 6)]
    rows += [f",-1,nobody-{n}" for n in range(9)]
    outcomes = []
    for seed in range(2):
        random.Random(seed).shuffle(rows)
        lines = [row.capitalize() if at % 2 else row for at, row in enumerate(rows)]
        config = source("who,n,visit\n" + "\n".join(lines), person="WHO", rows_per_person=2)
        snapshot = publish(config, folder)
        kept = stored(snapshot)
        assert list(kept) == ["n", "visit"]
        assert Counter(kept["n"]) == Counter({n: min(n % 6, 2) for n in range(150)} | {-1: 9})
        assert len(set(fingerprints(snapshot))) == 125 + 9
        texts = {text for chunk in snapshot.chunks for text in chunk.cells("visit").texts}
        assert texts == set(kept["visit"])
        outcomes.append(sorted(zip(kept["visit"], fingerprints(snapshot), strict=True)))
    assert outcomes[0] == outcomes[1]


def test_a_missing_code_for_the_table_frees_nobody_from_the_cap(source, folder):
    content = "who,x\n999,1\n999,2\n-1,3\n-1,4\n"
    config = source(content, person="who", missing=[999], column={"who": {"missing": [-1]}})
    assert sorted(stored(publish(config, folder))["x"]) in ([1, 3, 4], [2, 3, 4])


def test_the_cap_favours_no_content(source, folder):
    rows = "".join(f"{n},{label}\n" for n in range(1_000) for label in (0, 1))
    labels = stored(publish(source("who,label\n" + rows, person="who"), folder))["label"]
    assert 430 < sum(labels) < 570


def test_notes_name_bad_cells_and_a_repeating_id(source, folder):
    rows = [f"{n // 2},{n}" for n in range(200)]
    rows[5:7] = "2,about 5", "3,#DIV/0!"
    notes = " ".join(
        publish(source("customerID,x\n" + "\n".join(rows), columns=["x"]), folder).notes
    )
    assert '"customerID" looks like an ID that repeats' in notes
    assert '"about 5" (line 7)' in notes
    assert '"#DIV/0!" (line 8)' in notes


@pytest.mark.parametrize(
    "settings", [{"columns": ["agee"]}, {"person": "agee"}, {"column": {"agee": {"missing": [1]}}}]
)
def test_a_misspelt_column_is_named(source, folder, settings):
    with pytest.raises(UnknownColumn, match=r'(?i)"agee".*Did you mean "age"'):
        publish(source(**settings), folder)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"path": "a", "url_env": "B", "table": "t"},
        {"url_env": "B"},
        {"url": "postgresql://ann:secret@db/x", "table": "t"},
        {"path": "a", "rows_per_person": 2},
        {"path": "a", "person": "id", "columns": ["ID"]},
        {"path": "a", "encoding": "rot13"},
        {"path": "a", "column": {"x": {"levels": list(range(5_001))}}},
    ],
)
def test_a_config_that_cannot_work_is_refused(settings):
    with pytest.raises(ValidationError):
        SourceConfig(**settings)


@pytest.mark.parametrize("address", ["127.0.0.1:8786", "tcp://dask", "http://dask:8787", ""])
def test_a_bad_scheduler_is_told_the_form_of_an_address(address):
    with pytest.raises(ValidationError, match="as tcp://HOST:PORT or tls://HOST:PORT"):
        SourceConfig(path="a", scheduler=address)


def test_a_list_of_candidate_labels_is_not_taken_for_a_missing_number(source, folder):
    rows = "x,label\n" + "1,0\n2,1\n3,0|1\n" * 5
    assert publish(source(rows), folder).notes == ()
