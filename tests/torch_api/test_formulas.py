"""Each loss against its published formula, and the unbiased ones against the clean risk."""

from itertools import product

import pytest
import torch
from torch.nn.functional import cross_entropy, softplus
from torch.testing import assert_close

import suffice.torch as weak

T = torch.tensor([[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.0, 0.4, 0.6]], dtype=torch.float64)
LOGITS = torch.tensor([[1.0, -2, 0.5], [0.2, 0.1, 3], [-1, 0, 0.3], [2, 2, -4]]).double()
LABELS = torch.tensor([0, 2, 1, 1])
SCORES = torch.tensor([1.5, -0.3, 0.2, -2.0, 0.9, 0.4]).double()
MARKED = torch.tensor([True, True, False, False, False, False])
MARGINS = {"sigmoid": lambda z: 1 / (1 + z.exp()), "logistic": lambda z: softplus(-z)}
each_margin_loss = pytest.mark.parametrize(("name", "loss"), MARGINS.items())


def gradient(function, scores):
    scores = scores.clone().requires_grad_()
    return torch.autograd.grad(function(scores), scores)[0]


def test_forward_correction():
    expected = -(LOGITS.softmax(1) @ T)[range(4), LABELS].log()
    assert_close(weak.ForwardCorrectedLoss(T, reduction="none")(LOGITS, LABELS), expected)


def test_backward_correction():
    expected = (-LOGITS.log_softmax(1) @ T.inverse().T)[range(4), LABELS]
    assert_close(weak.BackwardCorrectedLoss(T, reduction="none")(LOGITS, LABELS), expected)


def test_the_backward_loss_stops_rewarding_a_chance_that_is_already_next_to_nothing():
    transition = torch.tensor([[0.8, 0.2], [0.4, 0.6]], dtype=torch.float64)
    logits, seen = torch.tensor([[0, -1e4]], dtype=torch.float64), torch.tensor([0])
    reward = transition.inverse()[0, 1]
    bounded, raw = (weak.BackwardCorrectedLoss(transition, **k) for k in ({}, {"least_chance": 0}))
    assert_close(bounded(logits, seen), -reward * torch.tensor(1e-7, dtype=torch.float64).log())
    assert not gradient(lambda z: bounded(z, seen), logits).any()
    assert_close(raw(logits, seen), 1e4 * reward)
    assert_close(bounded(logits, 1 - seen), raw(logits, 1 - seen))
    with pytest.raises(ValueError, match="least_chance is 1"):
        weak.BackwardCorrectedLoss(transition, least_chance=1)


@pytest.mark.parametrize("corrected", [weak.ForwardCorrectedLoss, weak.BackwardCorrectedLoss])
def test_without_noise_a_correction_is_cross_entropy_even_on_pixels_and_masked_classes(corrected):
    logits, labels = torch.arange(24.0).sin().reshape(2, 3, 4), torch.arange(8).reshape(2, 4) % 2
    logits[:, 2] = -torch.inf
    loss = corrected(torch.eye(3))
    assert_close(loss(logits, labels), cross_entropy(logits, labels))
    assert_close(
        gradient(lambda z: loss(z, labels), logits),
        gradient(lambda z: cross_entropy(z, labels), logits),
    )


@pytest.mark.parametrize("classes", [3, 100])
def test_complementary_labels(classes):
    logits = torch.arange(4.0 * classes).double().sin().reshape(4, classes)
    logs = logits.log_softmax(1)
    ruled_out = logs[range(4), LABELS]
    forward = weak.ComplementaryLabelLoss(classes)(logits, LABELS)
    assert_close(forward, -((1 - ruled_out.exp()) / (classes - 1)).log().mean())
    backward = weak.ComplementaryLabelLoss(classes, correction="backward")(logits, LABELS)
    assert_close(backward, ((classes - 1) * ruled_out - logs.sum(1)).mean())


def test_partial_labels():
    candidates = torch.tensor([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, 0]])
    p = LOGITS.softmax(1)
    expected = -torch.tensor([p[0, 0], p[1, 0] + p[1, 1], 1, 1]).log()
    assert_close(weak.PartialLabelLoss(reduction="none")(LOGITS, candidates), expected)


def pu_parts(scores, prior, loss=MARGINS["sigmoid"]):
    p, u = scores[MARKED], scores[~MARKED]
    return prior * loss(p).mean(), loss(-u).mean() - prior * loss(-p).mean()


@each_margin_loss
def test_positive_unlabelled(name, loss):
    for kind in weak.UnbiasedPULoss, weak.NonNegativePULoss:
        assert_close(kind(prior=0.3, loss=name)(SCORES, MARKED), sum(pu_parts(SCORES, 0.3, loss)))


def test_a_negative_risk_is_floored_and_the_step_climbs_it():
    scores = torch.tensor([3.0, 2, -3, -2, -1, -4]).double()
    positive, negative = pu_parts(scores, 0.6)
    assert -0.5 < negative < 0
    assert_close(weak.UnbiasedPULoss(0.6)(scores, MARKED), positive + negative)
    for settings, followed in (
        ({}, lambda p, n: -n),
        ({"gamma": 0.25}, lambda p, n: -0.25 * n),
        ({"beta": 0.5}, lambda p, n: p + n),
        ({"gamma": None}, lambda p, n: p),
    ):
        loss = weak.NonNegativePULoss(prior=0.6, **settings)
        assert_close(loss(scores, MARKED), positive)
        leaf = scores.clone().requires_grad_()
        assert_close(
            torch.autograd.grad(loss(leaf, MARKED), leaf),
            torch.autograd.grad(followed(*pu_parts(leaf, 0.6)), leaf),
        )


@each_margin_loss
@pytest.mark.parametrize("eta", [-1, -0.3, 0, 0.6, 1])
def test_pnu(name, loss, eta):
    p, n, u = SCORES[:2], SCORES[2:3], SCORES[3:]
    pn = 0.3 * loss(p).mean() + 0.7 * loss(-n).mean()
    pu = 0.3 * (loss(p) - loss(-p)).mean() + loss(-u).mean()
    nu = 0.7 * (loss(-n) - loss(n)).mean() + loss(u).mean()
    given = weak.PNULoss(0.3, eta=eta, loss=name)(SCORES, torch.tensor([1, 1, 0, -1, -1, -1]))
    assert_close(given, (1 - abs(eta)) * pn + abs(eta) * (pu if eta > 0 else nu))


@each_margin_loss
def test_unlabelled_unlabelled(name, loss):
    high, low, prior = 0.8, 0.3, 0.4
    for scores in SCORES, torch.where(MARKED, 4.0, -4.0).double():
        a, b = scores[MARKED], scores[~MARKED]
        positive = prior * ((1 - low) * loss(a).mean() - (1 - high) * loss(b).mean())
        negative = (1 - prior) * (high * loss(-b).mean() - low * loss(-a).mean())
        parts = torch.stack([positive, negative]) / (high - low)
        for floored, expected in (False, parts), (True, parts.relu()):
            uu = weak.UnlabeledUnlabeledLoss((low, high), prior, loss=name, non_negative=floored)
            assert_close(uu(scores, MARKED), expected.sum())
    assert (parts < 0).all()


@each_margin_loss
def test_similar_dissimilar(name, loss):
    def corrected(z):
        return ((0.7 * loss(z) - 0.3 * loss(-z)) / (0.7 - 0.3)).mean()

    expected = 0.58 * corrected(SCORES[MARKED]) + 0.42 * corrected(-SCORES[~MARKED])
    assert_close(weak.SimilarDissimilarLoss(0.7, loss=name)(SCORES, MARKED), expected)
    apart = torch.where(MARKED, 9.0, -9.0)
    assert weak.SimilarDissimilarLoss(0.7, loss=name)(apart, MARKED) < 0
    assert weak.SimilarDissimilarLoss(0.7, loss=name, non_negative=True)(apart, MARKED) == 0


@each_margin_loss
def test_positive_confidence(name, loss):
    r = torch.tensor([0.9, 0.5, 1, 0.2, 0.001, 0]).double()
    expected = loss(SCORES) + ((1 - r) / r).clamp(max=100) * loss(-SCORES)
    assert_close(weak.PositiveConfidenceLoss(loss=name, reduction="none")(SCORES, r), expected)


def test_single_class_confidence():
    r = T[[0, 1, 2, 1]]
    expected = -(r / r[:, [1]] * LOGITS.log_softmax(1)).sum(1).mean()
    assert_close(weak.SingleClassConfidenceLoss(1)(LOGITS, r), expected)


# Expectations are exact: each sums over every way to draw the weak labels.


@pytest.mark.parametrize(
    ("loss", "transition"),
    [
        (weak.BackwardCorrectedLoss(T), T),
        (weak.ComplementaryLabelLoss(3, correction="backward"), (1 - torch.eye(3)) / 2),
    ],
)
def test_backward_losses_are_unbiased(loss, transition):
    draws = map(torch.tensor, product(range(3), repeat=4))
    mean = sum(transition[LABELS, seen].prod() * loss(LOGITS, seen) for seen in draws)
    assert_close(mean, cross_entropy(LOGITS, LABELS))


def test_the_forward_loss_is_least_at_the_clean_chances():
    loss, seen = weak.ForwardCorrectedLoss(T, reduction="none"), LOGITS[0].softmax(0) @ T
    slope = gradient(lambda z: seen @ loss(z.expand(3, 3), torch.arange(3)), LOGITS[0])
    assert slope.abs().max() < 1e-12


# A population of six kinds of row, with these scores and chances of being positive.
CHANCES = torch.tensor([0.9, 0.1, 0.3, 0.05, 0.4, 0.2]).double()
PRIOR = CHANCES.mean().item()
POSITIVES, NEGATIVES = CHANCES / CHANCES.sum(), (1 - CHANCES) / (1 - CHANCES).sum()
CLEAN = (CHANCES * softplus(-SCORES) + (1 - CHANCES) * softplus(SCORES)).mean()


@pytest.mark.parametrize(
    ("loss", "shares"),
    [
        (weak.UnbiasedPULoss(PRIOR, loss="logistic"), {1: 1, 0: PRIOR}),
        (weak.PNULoss(PRIOR, eta=0.4, loss="logistic"), {1: 1, 0: 0, -1: PRIOR}),
        (weak.PNULoss(PRIOR, eta=-0.4, loss="logistic"), {1: 1, 0: 0, -1: PRIOR}),
        (weak.UnlabeledUnlabeledLoss((0.7, 0.2), PRIOR, loss="logistic"), {0: 0.7, 1: 0.2}),
        (
            weak.SimilarDissimilarLoss(PRIOR, loss="logistic"),
            {1: PRIOR**2 / (PRIOR**2 + (1 - PRIOR) ** 2), 0: 0.5},
        ),
    ],
)
def test_grouped_losses_are_unbiased(loss, shares):
    drawn = torch.stack([s * POSITIVES + (1 - s) * NEGATIVES for s in shares.values()])
    labels = torch.tensor(list(shares))
    draws = map(torch.tensor, product(range(6), repeat=len(shares)))
    mean = sum(drawn[range(len(rows)), rows].prod() * loss(SCORES[rows], labels) for rows in draws)
    assert_close(mean, CLEAN)


def test_marks_made_within_one_sample_are_unbiased():
    positive = torch.tensor([1, 1, 1, 0, 0, 1]).bool()
    loss = weak.UnbiasedPULoss(4 / 6, loss="logistic", sampled="together")
    mean = sum(loss(SCORES, marked) for marked in torch.eye(6)[positive]) / 4
    assert_close(mean, softplus(torch.where(positive, -SCORES, SCORES)).mean())


def test_confidence_losses_are_the_clean_risk_over_the_prior():
    binary = weak.PositiveConfidenceLoss(reduction="none")(SCORES, CHANCES)
    assert_close(PRIOR * POSITIVES @ binary, CLEAN)
    r = T[[0, 1, 2, 1]]
    terms = weak.SingleClassConfidenceLoss(1, reduction="none")(LOGITS, r)
    assert_close((r[:, 1] * terms).mean(), cross_entropy(LOGITS, r))
