"""Peers in memory, for tests that train hundreds of times.

The engine, the sensitivities and the methods are the real ones. Only the noise differs: it is
seeded, so that a failure repeats. tests/federation.py has the whole thing.
"""

import math
from statistics import NormalDist

import numpy as np

from suffice_common.cells import Cells, fold
from suffice_common.encoding import Declaration
from suffice_common.privacy import SMALLEST_GROUP, Cost, rho_of
from suffice_common.protocol import DatasetOffer, Offer, Release
from suffice_common.study import Refit, Study
from suffice_coordinator.methods.plan import plan_study
from suffice_coordinator.methods.rounds import Exchange
from suffice_coordinator.methods.train import refit, train
from suffice_peer.engine import Engine
from suffice_peer.gate.queries import sensitivity


def rows_of(table):
    """Cells for each column of a dict of arrays or lists."""

    def cells(values):
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
            return Cells(len(values), numbers=values.astype(float))
        if isinstance(values, np.ndarray) and values.dtype.kind == "U":
            distinct, index = np.unique(values, return_inverse=True)
            few = Cells.of(distinct.tolist())
            return Cells(
                len(values), few.numbers[index], few.days[index], few.codes[index], few.texts
            )
        return Cells.of(values)

    return {fold(name): cells(values) for name, values in table.items()}


class MemoryChunk:
    def __init__(self, table, fingerprints):
        self._rows, self._fingerprints = rows_of(table), fingerprints
        self.rows = len(fingerprints)

    def cells(self, name):
        return self._rows[fold(name)]

    def fingerprints(self):
        return self._fingerprints


class MemorySnapshot:
    id = "memory"

    def __init__(self, table, chunk_rows=10**9, seed=0):
        rows = len(next(iter(table.values())))
        hashes = np.random.default_rng(seed).integers(0, 2**64, rows, dtype=np.uint64)
        cuts = [slice(start, start + chunk_rows) for start in range(0, rows, chunk_rows)]
        self.chunks = [
            MemoryChunk({k: v[cut] for k, v in table.items()}, hashes[cut]) for cut in cuts
        ]


class Memory:
    """One study over `tables`, a dict of dicts of columns. The label is "y"."""

    def __init__(self, tables, layout="vertical", noise_seed=0, budget=3, **fields):
        self.rng = np.random.default_rng(noise_seed)
        self.study = Study(**{"peers": list(tables), "layout": layout, "label": "y"} | fields)
        self.engines = {
            name: Engine(MemorySnapshot(table, seed=[number, noise_seed]))
            for number, (name, table) in enumerate(tables.items())
        }
        terms = {"study_rho": rho_of(budget, 1e-8), "remaining_rho": 1e6, "allows_exact": True}
        terms |= {"name": "data", "snapshot": "memory", "rows_per_person": 1, "delta": 1e-8}
        offers = {
            name: Offer(
                datasets=[DatasetOffer(columns=dict.fromkeys(table, Declaration()), **terms)]
            )
            for name, table in tables.items()
        }
        self.plan = plan_study(self.study, offers)
        self.exchanges = []

    def ask(self, peer, query):
        study = self.study
        assert set(map(fold, query.reads)) <= set(map(fold, self.plan.admissions[peer].columns))
        sums = self.engines[peer].compute(query, holdout=study.holdout, exact=study.exact)
        if study.exact:
            return Release(sums.values, sums.unit, 0.0, levels=sums.levels)
        assert self.spent(peer) + query.rho <= self.plan.admissions[peer].rho
        scale = sensitivity(query) / math.sqrt(2 * query.rho)
        threshold = SMALLEST_GROUP + scale * NormalDist().inv_cdf(1 - 1e-12)
        levels = tuple(
            {k: int(x) for k, n in each.items() if (x := self.rng.normal(n, scale)) > threshold}
            for each in sums.levels
        )
        noisy = sums.values + self.rng.normal(0, scale, sums.values.shape).round().astype(np.int64)
        return Release(noisy, sums.unit, scale, Cost(rho=query.rho), levels, threshold)

    def spent(self, peer):
        return sum(each.release.cost.rho for each in self.exchanges if each.peer == peer)

    def run(self, method):
        releases = None
        try:
            while True:
                releases, asked = [], method.send(releases)
                for peer, query in asked.asks:
                    releases.append(self.ask(peer, query))
                    self.exchanges.append(Exchange(peer, query, releases[-1]))
        except StopIteration as stop:
            return stop.value

    def train(self):
        return self.run(train(self.plan))

    def refit(self, **changes):
        return refit(self.plan, self.exchanges, Refit(**changes))
