"""The estimate of a transition matrix, and dynamic importance weights."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from suffice.torch import ForwardCorrectedLoss, dynamic_importance_weights, estimate_transition

T = torch.tensor([[0.7, 0.25, 0.05], [0.1, 0.8, 0.1], [0.05, 0.35, 0.6]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def noisy_chances(counts):
    """What a perfect network would say of the noisy labels of three far-apart classes."""
    classes = torch.arange(3).repeat_interleave(torch.tensor(counts))
    return (9 * torch.eye(3)[classes] + torch.randn(len(classes), 3)).softmax(1) @ T


def test_the_transition_is_recovered_from_logits_or_probabilities():
    chances = noisy_chances([300, 300, 300])
    for outputs in chances, (chances.log() + 5).requires_grad_(), chances.half():
        estimate = estimate_transition(outputs)
        assert_close(estimate, T, atol=0.005, rtol=0)
        assert ForwardCorrectedLoss(estimate).transition == pytest.approx(estimate.numpy())


def test_the_percentile_picks_the_anchor():
    rising = torch.linspace(0, 1, 101)[torch.randperm(101)]
    outputs = torch.stack([1 - rising, rising], dim=1)
    assert_close(estimate_transition(outputs), torch.tensor([[0.97, 0.03], [0.03, 0.97]]))
    assert_close(estimate_transition(outputs, 100), torch.eye(2))


def test_the_default_percentile_finds_anchors_among_a_hundred_classes():
    transition = 0.7 * torch.eye(100) + 0.3 * torch.eye(100).roll(1, dims=1)
    assert_close(estimate_transition(transition.repeat(10, 1)), transition)


def test_the_weights_solve_kernel_mean_matching():
    train, trusted = 3 * torch.rand(20).double(), torch.rand(15).double()
    distances = (train[:, None] - torch.cat([train, trusted])).abs()
    kernel = torch.exp(-0.5 * (distances / distances[distances > 0].median()) ** 2).numpy()
    both, cross = kernel[:, :20], kernel[:, 20:]

    def objective(w):
        return w @ both @ w / 400 - 2 * (w @ cross).sum() / 300 + 0.01 * np.mean(w**2)

    best = minimize(
        objective,
        np.ones(20),
        method="SLSQP",
        bounds=[(0, None)] * 20,
        constraints={"type": "eq", "fun": lambda w: w.mean() - 1},
        tol=1e-14,
    )
    assert (best.x < 1e-9).any()
    assert dynamic_importance_weights(train, trusted).numpy() == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("losses", [[0.0, 0, 0], [2.0], [0.1, 0.5, 3, 6e4]])
def test_batches_that_match_keep_weights_of_one(dtype, losses):
    losses = torch.tensor(losses, dtype=dtype, requires_grad=True)
    weights = dynamic_importance_weights(losses, losses)
    assert not weights.requires_grad
    assert_close(weights, torch.ones_like(losses), atol=1e-3, rtol=0)


def test_weighting_undoes_label_noise_in_a_training_loop():
    labels = torch.arange(2000) % 2
    rows = torch.randn(2000, 2) + 2 * labels[:, None] - 1
    noisy = labels * (torch.rand(2000) > 0.45)

    def accuracy(weigh):
        model = torch.nn.Linear(2, 2)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.2)
        for batch in torch.randint(2000, (80, 64)):
            losses = cross_entropy(model(rows[batch]), noisy[batch], reduction="none")
            trusted = cross_entropy(model(rows[:60]), labels[:60], reduction="none")
            optimiser.zero_grad()
            (weigh(losses, trusted) * losses).mean().backward()
            optimiser.step()
        return (model(rows).argmax(1) == labels).float().mean()

    assert accuracy(dynamic_importance_weights) > accuracy(lambda *_: 1) + 0.08
