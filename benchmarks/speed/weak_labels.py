"""Synthetic weak labels for a table of two classes, and a study of each feature of Suffice."""

import numpy as np
import polars as pl

UNLABELLED = "unlabelled"  # a further peer, which lacks the label
PRIOR = 0.117  # of bank_full
TWO = {"positive": "1", "negative": "0"}
FLIPS = {"0": {"0": 0.9, "1": 0.1}, "1": {"0": 0.1, "1": 0.9}}
# A row goes to the first set with chance 0.8 if it is positive, else 0.2.
SETS = {
    "first": 0.8 * PRIOR / (0.8 * PRIOR + 0.2 * (1 - PRIOR)),
    "second": 0.2 * PRIOR / (0.2 * PRIOR + 0.8 * (1 - PRIOR)),
}
BAGS = [{"bag": [name], "shares": {"0": 1 - share, "1": share}} for name, share in SETS.items()]


def with_weak_labels(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    label = rows["label"].to_numpy().astype(int)

    def chance(share: float) -> np.ndarray:
        return rng.random(len(label)) < share

    def words(choice: np.ndarray, *options: str | None) -> pl.Series:
        return pl.Series(options).gather(choice.astype(int))

    confidence = np.clip(0.1 + 0.6 * label + rng.normal(0, 0.05, len(label)), 0.02, 0.98).round(2)
    return rows.with_columns(
        flipped=label ^ chance(0.1),
        marked=words(label & chance(0.5), None, "1"),
        some=words(np.where(chance(0.3), label, 2), "0", "1", None),
        set=words(label ^ chance(0.2), "second", "first"),
        pair=words(label == chance(PRIOR), "dissimilar", "similar"),
        other=1 - label,
        candidates=words(np.where(chance(0.4), 2, label), "0", "1", "0|1"),
        confidence=confidence,
        doubt=(1 - confidence).round(2),
        key=rng.integers(60_000_000, size=len(label)),
    )


def _kind(kind: str, label: str = "label", **fields: object) -> dict[str, object]:
    return {"label": label, "supervision": {"kind": kind, **fields}}


ONE_HOLDER = {"peers": ["peer0", UNLABELLED]}
FEATURES: dict[str, dict[str, object]] = {
    "clean": {},
    "exact": {"exact": True},
    "rado": {"method": "rado", "shared": ["marital", "education"]},
    "hinge loss": {"loss": "double_hinge"},
    "L1 penalty": {"l1": 10},
    "noisy": _kind("noisy", "flipped", transition=FLIPS),
    "noisy, estimated": _kind("noisy", "flipped", transition="estimate"),
    "positive-unlabelled": _kind("positive_unlabeled", "marked", prior=PRIOR, **TWO),
    "positive-negative-unlabelled": _kind(
        "positive_negative_unlabeled", "some", prior=PRIOR, **TWO
    ),
    "unlabelled-unlabelled": _kind("unlabeled_unlabeled", "set", sets=SETS, **TWO),
    "similar-dissimilar": _kind("similar_dissimilar", "pair", prior=PRIOR, **TWO),
    "positive-confidence": _kind("positive_confidence", confidence="confidence", **TWO),
    "single-class confidence": _kind(
        "single_class_confidence", observed="1", confidences={"0": "doubt", "1": "confidence"}
    ),
    "complementary": _kind("complementary", "other"),
    "partial": _kind("partial", "candidates"),
    "proportions": _kind("proportions", "unknown", bags=["set"], proportions=BAGS),
    "proportions from a label holder": _kind("proportions", bags=["set"]) | ONE_HOLDER,
}
BY_LAYOUT = {
    "horizontal": FEATURES | {"a shifted target": ONE_HOLDER | {"target": UNLABELLED}},
    "vertical": FEATURES
    | {
        "a key": {"key": ["key"]},
        "one label holder": ONE_HOLDER,
        "one label holder and a key": ONE_HOLDER | {"key": ["key"]},
    },
}
