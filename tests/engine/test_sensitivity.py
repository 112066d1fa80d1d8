"""One row more moves no answer by more than the gate assumes, whatever the query and the row."""

import math
import typing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suffice_common.encoding import Encoding, total_width
from suffice_common.losses import LOSSES
from suffice_common.privacy import SMALLEST_GROUP
from suffice_common.queries import (
    Bags,
    Blocks,
    Buckets,
    Histogram,
    Moments,
    Profile,
    Query,
    Scores,
    Step,
)
from suffice_common.weightings import (
    Assignment,
    Balance,
    Candidates,
    Confidences,
    Gain,
    Hashing,
    Importance,
    Linear,
    Posterior,
    Relay,
    Residual,
    Reweighted,
    Slope,
    Surprise,
    Tally,
    Weighting,
)
from suffice_peer.engine import Engine
from suffice_peer.gate.queries import sensitivity
from tests.memory import MemorySnapshot

NAMES = ["a", "b", "c"]
LEVELS = ["x", "X", "z", "0", "1", "", "2020-01-01"]
cell = st.sampled_from([*LEVELS, None, "nan", "x|z", "1e308", "-1e308", "0800"]) | st.floats(-3, 3)
row = st.fixed_dictionaries(dict.fromkeys(NAMES, cell) | {"y": st.sampled_from("pqr?")})
weight = st.sampled_from([0.0, 1e9, -1e9]) | st.floats(-5, 5)
edges = st.lists(st.floats(-3, 3), max_size=4, unique=True).map(sorted)
name = st.sampled_from(NAMES)
encoding = st.builds(
    Encoding,
    name=name,
    knots=st.lists(st.integers(-3, 3), max_size=4, unique=True).map(sorted),
    levels=st.lists(st.sampled_from(LEVELS), max_size=3, unique_by=str.lower),
    dates=st.booleans(),
)
columns = st.lists(encoding, max_size=3)
bags = Bags(columns=["y", "a"], values=[["p", "x"], ["q", ""], ["p", "1"]])
label = st.sampled_from([bags, *(Encoding(name="y", levels=list(each)) for each in ("pq", "pqr"))])
hashing = st.builds(
    Hashing, key=st.lists(name, min_size=1, max_size=2), salt=st.integers(0, 9), buckets=st.just(3)
)
common = {"rho": st.just(1), "rows": st.sampled_from(["all", "training", "held_out"])}
clip = st.sampled_from([1e-3, 1, 1e3])


def matrix(rows, width):
    return st.lists(st.lists(weight, min_size=width, max_size=width), min_size=rows, max_size=rows)


def linear(own, outputs):
    return st.builds(Linear, weights=matrix(outputs, 1 + total_width(own)))


def importance(own):
    caps, powers = st.sampled_from([1, 4, 100]), st.sampled_from([0.01, 0.5, 1])
    return st.builds(Importance, ratio=linear(own, 1), cap=caps, power=powers)


def residual(own, labels, outputs):
    return st.builds(
        Residual,
        model=linear(own, outputs),
        targets=matrix(labels, outputs),
        link=st.sampled_from(["softmax", "identity"]),
        curvature=st.sampled_from([0, 3, 100]),
        importance=st.none() | importance(own),
    )


def weightings(own, labels, outputs):
    model, classes = linear(own, outputs), max(outputs, 2)
    logistic = {"model": linear(own, 1 if classes == 2 else classes), "curvature": st.just(100)}
    listed = st.builds(
        Candidates, name=name, classes=st.just(["x", "z", "1"][:classes]), separator=st.just("|")
    )
    confidences = st.builds(
        Confidences,
        names=st.lists(name, min_size=outputs, max_size=outputs),
        own=st.integers(0, 1),
        most=st.sampled_from([1, 1e3]),
    )
    chances = st.lists(st.sampled_from([0, 0.3, 1]), min_size=classes, max_size=classes)
    table = st.lists(chances, min_size=labels, max_size=labels)
    labelled = linear(own, 1 if labels == 2 else labels)
    return {
        Balance: st.builds(Balance, importance=importance(own), labels=st.just(labels)),
        Surprise: st.builds(Surprise, model=labelled),
        Gain: st.builds(Gain, model=labelled, rival=labelled, importance=importance(own)),
        Residual: residual(own, labels, outputs),
        Relay: st.builds(Relay, hashing=hashing, values=matrix(outputs, 3)),
        Posterior: st.builds(Posterior, likelihoods=table | listed, **logistic),
        Tally: st.builds(Tally, source=listed | confidences),
        Reweighted: st.builds(Reweighted, source=confidences, **logistic),
        Slope: st.builds(Slope, model=model, loss=st.sampled_from(list(LOSSES))),
        Assignment: st.builds(Assignment, model=model, offsets=matrix(labels, outputs)),
    }


WEIGHTINGS = typing.get_args(typing.get_args(Weighting)[0])


@st.composite
def modelled(draw, kind, weighting=Residual):
    own, classes = draw(columns), draw(label)
    labels = len(classes.levels)
    outputs = draw(st.sampled_from([1, labels]))
    fields = {
        Step: {"weighting": weightings(own, labels, outputs)[weighting], "clip": clip},
        Buckets: {
            "weighting": st.none() | residual(own, labels, outputs),
            "clip": clip,
            "hashing": hashing,
        },
        Scores: {
            "models": st.lists(linear(own, outputs), min_size=1, max_size=2),
            "edges": edges,
            "importance": st.none() | importance(own),
        },
    }[kind]
    return kind(columns=own, label=classes, **draw(st.fixed_dictionaries(common | fields)))


QUERIES = {
    Profile: st.builds(
        Profile,
        histograms=st.lists(st.builds(Histogram, name=name, numbers=edges, days=edges), max_size=3),
        name_texts=st.booleans(),
        levels=st.lists(name, max_size=2),
        rho=st.just(1),
    ),
    Moments: st.builds(
        Moments, panels=st.lists(columns, max_size=2), label=st.none() | label, **common
    ),
    Blocks: st.builds(Blocks, by=columns, columns=columns, label=st.none() | label, **common),
    Step: modelled(Step),
    Buckets: modelled(Buckets),
    Scores: modelled(Scores),
}


def distance(query, rows, extra):
    """Between the answers with and without `extra`, as the noise mechanisms see them."""
    answers = []
    for table in (rows, [*rows, extra]):
        snapshot = MemorySnapshot(
            {key: [each[key] for each in table] for key in extra}, chunk_rows=8
        )
        answers.append(Engine(snapshot).compute(query, holdout=0.3, exact=False))
    before, after = answers
    assert before.values.shape == after.values.shape == query.shape
    squared = float(((after.values - before.values).astype(float) ** 2).sum())
    for old, new in zip(before.levels, after.levels, strict=True):
        unseen = SMALLEST_GROUP - 1
        squared += sum((new.get(k, unseen) - old.get(k, unseen)) ** 2 for k in {*old, *new})
    return math.sqrt(squared)


def test_every_query_is_covered():
    assert set(QUERIES) == set(typing.get_args(Query))


@pytest.mark.parametrize("kind", QUERIES, ids=lambda kind: kind.__name__)
@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    data=st.data(), rows=st.lists(row, min_size=1, max_size=3), extra=row, copies=st.integers(7, 10)
)
def test_neighbouring_tables_differ_by_at_most_the_sensitivity(kind, data, rows, extra, copies):
    query = data.draw(QUERIES[kind])
    assert distance(query, rows + [extra] * copies, extra) <= sensitivity(query) * (1 + 1e-12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("weighting", WEIGHTINGS, ids=lambda kind: kind.__name__)
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(data=st.data(), rows=st.lists(row, min_size=1, max_size=3), extra=row)
def test_no_weighting_lets_a_row_move_a_step_further(weighting, data, rows, extra):
    query = data.draw(modelled(Step, weighting))
    assert distance(query, rows, extra) <= sensitivity(query) * (1 + 1e-12)


def test_the_bounds_are_reached():
    own = [Encoding(name=key, levels=["x"]) for key in NAMES]
    extra = dict.fromkeys(NAMES, "x") | {"y": "p"}
    far = Residual(model=Linear(weights=np.zeros((1, 7)).tolist()), targets=[[9]])
    heavy = Importance(ratio=Linear(weights=np.ones((1, 7)).tolist()), cap=3)
    for query in (
        Profile(rho=1, levels=NAMES),
        Moments(rho=1, panels=[own]),
        Blocks(rho=1, columns=own),
        Step(rho=1, columns=own, weighting=far, clip=1),
        Buckets(rho=1, columns=own, weighting=far, hashing=Hashing(key=["a"], salt=0, buckets=3)),
        Scores(rho=1, columns=own, models=[far.model] * 2, edges=[0]),
        Scores(rho=1, columns=own, models=[far.model], edges=[0], importance=heavy),
    ):
        assert distance(query, [extra] * 12, extra) == pytest.approx(sensitivity(query), rel=1e-4)
