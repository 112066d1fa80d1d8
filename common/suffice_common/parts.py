"""Score a person without pooling: each peer scores its own columns, and the parts are added."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from suffice_common.arrays import Mask, Matrix, softmax
from suffice_common.cells import Rows, fold
from suffice_common.errors import InvalidRequest, UnknownColumn, UnknownPeer, suggest
from suffice_common.model import ModelFile, Scorecard, Split, Term, evidence_weights

SHARES = ("shared", "joint", "alone")


@dataclass(frozen=True)
class Part:
    """One peer's logits for some people, each (people, classes)."""

    shared: Matrix
    """From the columns that every peer holds."""
    joint: Matrix
    """What its own columns add when every peer takes part."""
    alone: Matrix
    """And when no other does."""

    @classmethod
    def of(cls, logits: Matrix) -> "Part":
        """From the three side by side. A row of NaN is a person for whom the peer gave none."""
        return cls(*np.hsplit(logits, len(SHARES)))

    @property
    def present(self) -> Mask:
        return ~np.isnan(self.shared[:, 0])


def model_id(model: ModelFile) -> str:
    """Equal for two files only if they score alike. It ties a part to its model."""
    scoring = model.model_dump_json(include={"classes", "intercept", "terms", "split"})
    return "m" + hashlib.sha256(scoring.encode()).hexdigest()[:16]


def check_model(named: str, expected: str, origin: str) -> None:
    if named != expected:
        raise InvalidRequest(
            f"{origin} was scored with a different model ({named}) than this one ({expected}). "
            "Have it scored again with the same model file."
        )


def split_of(model: ModelFile) -> Split:
    if model.split is None:
        raise InvalidRequest(
            "this model does not split by peer, since each of its peers holds whole rows. Predict "
            "from all its columns, or refit it with fewer features."
        )
    return model.split


def check_peer(model: ModelFile, peer: str) -> None:
    peers = model.study.peers
    if peer not in peers:
        raise UnknownPeer(
            f'"{peer}" is not one of the model\'s peers ({", ".join(peers)}).{suggest(peer, peers)}'
        )


def peer_terms(model: ModelFile, peer: str) -> list[Term]:
    """The terms whose columns a peer needs for its part."""
    split_of(model)
    check_peer(model, peer)
    return [term for term in model.terms if peer in term.peers]


def score_part(model: ModelFile, peer: str, rows: Rows) -> Part:
    split = split_of(model)
    zeros = np.zeros((next(iter(rows.values())).rows, len(model.classes)))
    card = split.peers.get(peer)
    joint, alone = (card.joint.logits(rows), card.alone.logits(rows)) if card else (0, 0)
    return Part(zeros + split.shared.logits(rows), zeros + joint, zeros + alone)


def combine(
    model: ModelFile, parts: Mapping[str, Part], references: Sequence[str], *, partial: bool
) -> Matrix:
    """(people, classes) probabilities.

    With `partial`, whoever lacks a part gets the model of the peers at hand. Where peers differ on
    a shared column, the first in the study is believed.
    """
    split = split_of(model)
    peers = [peer for peer in model.study.peers if peer in parts]
    patterns, pattern = np.unique([parts[p].present for p in peers], axis=1, return_inverse=True)
    logits = np.empty(parts[peers[0]].shared.shape)
    for number, flags in enumerate(patterns.T):
        who = pattern.ravel() == number
        given = [peer for peer, flag in zip(peers, flags, strict=True) if flag]
        logits[who] = parts[given[0]].shared[who]
        if lacking := [peer for peer in split.peers if peer not in given]:
            if not partial:
                raise InvalidRequest(
                    f'peer "{lacking[0]}" gave no part for "{references[int(who.argmax())]}" and '
                    f'{who.sum() - 1:,} more. Add it, or ask for the "partial" model of the others.'
                )
            for peer, factor in _factors(split, given).items():
                logits[who] += factor * parts[peer].alone[who]
        else:
            logits[who] += sum(parts[peer].joint[who] for peer in given)
    return softmax(logits)


def _factors(split: Split, peers: Collection[str]) -> dict[str, float]:
    strengths = {peer: card.strength for peer, card in split.peers.items() if peer in peers}
    factors = evidence_weights(list(strengths.values()), split.redundancy)
    return dict(zip(strengths, factors.tolist(), strict=True))


def at_hand(model: ModelFile, columns: Iterable[str]) -> Scorecard:
    """The calibrated model of those peers whose columns are all among `columns`."""
    held = set(map(fold, columns))
    if held.issuperset(map(fold, model.columns)):
        return model
    split = split_of(model)
    peers = [p for p, card in split.peers.items() if held.issuperset(map(fold, card.alone.columns))]
    if not peers:
        needs = (f"{peer}: {', '.join(card.alone.columns)}" for peer, card in split.peers.items())
        raise UnknownColumn(
            f"the rows hold no peer's columns in full ({'; '.join(needs)}). Add some."
        )
    cards = [(split.shared, 1.0)]
    cards += [(split.peers[peer].alone, factor) for peer, factor in _factors(split, peers).items()]
    weights: dict[str, Matrix] = {}
    for card, factor in cards:
        for term in card.terms:
            name = term.encoding.name
            weights[name] = weights.get(name, 0) + factor * np.array(term.weights)
    return Scorecard(
        intercept=np.sum([factor * np.array(card.intercept) for card, factor in cards], 0).tolist(),
        terms=tuple(
            Term(encoding=term.encoding, peers=term.peers, weights=weights[name].tolist())
            for term in model.terms
            if (name := term.encoding.name) in weights
        ),
    )
