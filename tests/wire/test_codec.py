import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suffice_common.encoding import Declaration
from suffice_common.errors import (
    BY_CODE,
    InvalidRequest,
    LimitExceeded,
    SufficeError,
    VersionMismatch,
)
from suffice_common.privacy import Cost
from suffice_common.protocol import VERSION, DatasetOffer, Done, Offer, Release, Request
from suffice_common.queries import Histogram, Profile
from suffice_common.wire import chunks
from suffice_common.wire.codec import decode_answer, decode_request, encode_answer, encode_request
from suffice_common.wire.v1 import peer_pb2 as pb

ROOT = Path(__file__).parents[2]
GENERATED = Path("suffice_common/wire/v1")


def test_generated_code_matches_the_proto(tmp_path):
    command = ["make", "-o", ".venv/dev", "proto", f"OUT={tmp_path}"]
    subprocess.run([*command, f"BIN={Path(sys.executable).parent}"], cwd=ROOT, check=True)
    fresh, committed = (
        {file.name: file.read_text() for file in (folder / GENERATED).glob("*_pb2*")}
        for folder in (tmp_path, ROOT / "common")
    )
    assert len(fresh) == 4
    assert fresh == committed, "run `make proto`"


@pytest.mark.parametrize(
    ("package", "file", "marker"),
    [
        ("grpcio", "peer_pb2_grpc.py", "GRPC_GENERATED_VERSION = '"),
        ("protobuf", "peer_pb2.py", "Protobuf Python Version: "),
    ],
)
def test_runtime_floors_are_at_least_the_generators(package, file, marker):
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floor = re.search(rf" {package}>=([\d.]+)", " ".join(needs))[1]
    generator = re.search(rf"{marker}([\d.]+)", (ROOT / "common" / GENERATED / file).read_text())[1]
    assert [*map(int, floor.split("."))] >= [*map(int, generator.split("."))]


def test_a_request_keeps_every_bit_of_its_floats():
    query = Profile(rho=0.1 + 0.2, histograms=(Histogram(name="größe", numbers=(4**-10, 1 / 3)),))
    request = Request(study="s", number=7, ask=query)
    assert decode_request(encode_request(request)) == request


def test_an_offer_tells_no_levels_from_undeclared_levels():
    columns = {
        "a": Declaration(),
        "b": Declaration(kind="category", levels=()),
        "c": Declaration(levels=("", "x"), knots=(0, 1.5)),
    }
    figures = {"delta": 1e-8, "study_rho": 0.1, "remaining_rho": 0, "rows_per_person": 2}
    dataset = DatasetOffer(name="d", snapshot="1", columns=columns, allows_exact=True, **figures)
    for answer in Offer(datasets=(dataset,)), Offer(datasets=()), Done():
        assert decode_answer(encode_answer(answer)) == answer


def test_a_release_survives_and_hides_the_order_of_its_levels():
    sums = np.array([[-(2**62), 1, 2], [3, 4, 2**62]]).T
    first, second = (
        encode_answer(Release(sums, 0.5, 3.25, Cost(rho=0.1, delta=1e-12), (levels, {}), 40))
        for levels in ({"b": 50, "a": 60}, {"a": 60, "b": 50})
    )
    assert first == second
    back = decode_answer(first)
    assert back.sums.tolist() == sums.tolist()
    assert (back.unit, back.scale, back.threshold) == (0.5, 3.25, 40)
    assert (back.cost, back.levels) == (Cost(rho=0.1, delta=1e-12), ({"a": 60, "b": 50}, {}))


def test_a_refusal_is_raised_as_its_own_type():
    for kind in BY_CODE.values():
        with pytest.raises(kind, match="why"):
            decode_answer(encode_answer(kind("why")))


@pytest.mark.parametrize(
    "fault",
    [
        {"shape": [2]},
        {"shape": []},
        {"shape": [2**31] * 4},
        {"unit": 0},
        {"unit": float("nan")},
        {"scale": float("inf")},
        {"scale": -1},
        {"rho": float("nan")},
        {"levels": [pb.LevelCounts(names=["a"])]},
    ],
)
def test_a_malformed_release_is_refused(fault):
    def decode(**fields):
        release = pb.Release(**{"shape": [1], "sums": bytes(8), "unit": 1} | fields)
        return decode_answer(pb.Answer(version=VERSION, release=release).SerializeToString())

    assert decode().sums.tolist() == [0]
    with pytest.raises(SufficeError, match="malformed"):
        decode(**fault)


@pytest.mark.parametrize(
    "json",
    [
        b'{"ask": {"kind": "profile", "rho": NaN}}',
        b'{"ask": {"kind": "profile", "rho": 1, "seed": 1}}',
        b'{"ask": {"kind": "rows"}}',
        b"[" * 100_000,
        b"\xff",
    ],
    ids=["nan", "unknown field", "unknown query", "deep", "not text"],
)
def test_a_malformed_request_is_refused(json):
    with pytest.raises(InvalidRequest):
        decode_request(pb.Request(version=VERSION, json=json).SerializeToString())


def test_a_version_mismatch_names_the_side_to_upgrade():
    with pytest.raises(VersionMismatch, match="Upgrade the peer"):
        decode_request(pb.Request(version=VERSION + 1).SerializeToString())
    with pytest.raises(VersionMismatch, match="Upgrade the coordinator"):
        decode_answer(pb.Answer(version=VERSION + 1).SerializeToString())


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=30))
def test_any_bytes_get_a_typed_error(tail):
    with pytest.raises(SufficeError):
        decode_request(pb.Request(version=VERSION).SerializeToString() + tail)


def test_chunks_join_up_to_the_limit_and_no_further():
    message = np.random.default_rng(0).bytes(2 * chunks.MIB + 1)
    assert [len(chunk.data) for chunk in chunks.split(message)] == [chunks.MIB, chunks.MIB, 1]
    assert chunks.join(chunks.split(message), limit=len(message)) == message
    with pytest.raises(LimitExceeded, match="2 MiB"):
        chunks.join(chunks.split(message), limit=len(message) - 1)
