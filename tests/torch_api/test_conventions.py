"""What torch's users expect of any loss, and what bad input gets."""

import inspect
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import suffice.torch as weak
from suffice.torch.base import MAX_IDLE

T = [[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.0, 0.4, 0.6]]
LOGITS = torch.arange(18.0).sin().reshape(6, 3)
SCORES = LOGITS[:, 0].contiguous()
LABELS = torch.tensor([0, 2, 1, 1, 0, 2])
MARKED = LABELS == 1
GROUPED = {
    "unbiased": (partial(weak.UnbiasedPULoss, prior=0.3), SCORES, MARKED),
    "non-negative": (partial(weak.NonNegativePULoss, prior=0.3), SCORES, MARKED),
    "floored": (partial(weak.NonNegativePULoss, 0.9, gamma=None), SCORES + 3 * MARKED, MARKED),
    "pnu": (partial(weak.PNULoss, 0.3, loss="logistic"), SCORES, LABELS - 1),
    "uu": (partial(weak.UnlabeledUnlabeledLoss, (0.2, 0.7), 0.4), SCORES, MARKED),
    "sd": (partial(weak.SimilarDissimilarLoss, 0.7), SCORES, MARKED),
}
CASES = GROUPED | {
    "forward": (partial(weak.ForwardCorrectedLoss, T), LOGITS, LABELS),
    "backward": (partial(weak.BackwardCorrectedLoss, T), LOGITS, LABELS),
    "complementary": (partial(weak.ComplementaryLabelLoss, 3), LOGITS, LABELS),
    "partial": (weak.PartialLabelLoss, LOGITS, LOGITS < 0.3),
    "unbounded": (partial(weak.BackwardCorrectedLoss, T, least_chance=0), LOGITS, LABELS),
    "not-backward": (
        partial(weak.ComplementaryLabelLoss, 3, correction="backward"),
        LOGITS,
        LABELS,
    ),
    "pconf": (weak.PositiveConfidenceLoss, SCORES, torch.linspace(0, 1, 6)),
    "scconf": (partial(weak.SingleClassConfidenceLoss, 0), LOGITS, torch.tensor(T)[LABELS]),
}
each_loss = pytest.mark.parametrize(("make", "outputs", "labels"), CASES.values(), ids=CASES)


def value_and_gradient(loss, outputs, labels):
    outputs = outputs.clone().requires_grad_()
    value = loss(outputs, labels)
    return value.detach(), torch.autograd.grad(value, outputs)[0]


@each_loss
def test_gradcheck(make, outputs, labels):
    loss = make(reduction="none")
    assert torch.autograd.gradcheck(lambda z: loss(z, labels), outputs.double().requires_grad_())


@each_loss
def test_reductions_agree(make, outputs, labels):
    terms = make(reduction="none")(outputs, labels)
    assert terms.shape == (6,)
    assert_close(make()(outputs, labels), terms.mean())
    assert_close(make(reduction="sum")(outputs, labels), terms.sum())


@each_loss
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float32, 1e30), (torch.bfloat16, 1e30), (torch.float16, 1e3)]
)
def test_extreme_outputs_stay_finite(make, outputs, labels, dtype, size):
    for sign in 1, -1:
        value, slope = value_and_gradient(make(), (sign * size * outputs).to(dtype), labels)
        assert value.isfinite()
        assert slope.isfinite().all()


@each_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_no_output_gives_nan(make, outputs, labels, dtype):
    most = torch.finfo(dtype).max
    ends = torch.tensor([-torch.inf, -most, -most / 2, 0, most, torch.inf], dtype=dtype)
    rows = torch.cartesian_prod(*[ends] * outputs[0].numel())
    # Every such row meets every label.
    outputs, labels = rows.repeat_interleave(6, dim=0), torch.cat([labels] * len(rows))
    forms = [{"reduction": reduction} for reduction in ("mean", "sum", "none")]
    if outputs.ndim == 1:
        forms += [form | {"loss": "logistic"} for form in forms]
    if "non_negative" in inspect.signature(make).parameters:
        forms += [form | {"non_negative": True} for form in forms]
    for form in forms:
        given = outputs.clone().requires_grad_()
        value = make(**form)(given, labels)
        value.backward(torch.ones_like(value))
        assert not value.isnan().any()
        assert dtype == torch.float16 or value.isfinite().all()
        assert given.grad.isfinite().all()


def test_infinite_outputs_are_the_limit_of_large_ones():
    signs = torch.tensor([[1.0, 0, 0], [1, 1, 0], [-1, -1, -1], [0, -1, 0]])
    infinite, labels = (signs * torch.inf).nan_to_num(0, torch.inf, -torch.inf), torch.arange(4) % 2
    loss = weak.ForwardCorrectedLoss(T)
    assert_close(
        value_and_gradient(loss, infinite, labels), value_and_gradient(loss, signs * 50, labels)
    )


def test_a_masked_label_has_the_greatest_loss_and_the_gradient_of_cross_entropy():
    logits, label = torch.tensor([[1.0, 0, -torch.inf]]), torch.tensor([2])
    value, slope = value_and_gradient(weak.BackwardCorrectedLoss(torch.eye(3)), logits, label)
    assert value == 1e20
    assert_close(slope, value_and_gradient(cross_entropy, logits, label)[1])


@each_loss
def test_nan_is_not_hidden_from_a_gradient_scaler(make, outputs, labels):
    value, slope = value_and_gradient(make(), outputs * torch.nan, labels)
    assert value.isnan()
    assert slope.isnan().any()


def test_importance_weights_are_the_same_for_huge_losses():
    weights = weak.dynamic_importance_weights
    assert_close(
        weights(SCORES * 3e38, LOGITS[:, 1] * 3e38),
        weights(SCORES, LOGITS[:, 1]),
        atol=1e-3,
        rtol=0,
    )


def test_a_label_with_no_chance_left_keeps_its_exact_loss_and_gradient():
    logits, label = torch.tensor([[1000.0, 0, -1000]]), torch.tensor([2])
    value, slope = value_and_gradient(weak.ForwardCorrectedLoss(T), logits, label)
    assert value == pytest.approx(1000 + 2.302585)
    assert_close(slope, torch.tensor([[1.0, -1, 0]]))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_rounds_only_the_result(make, outputs, labels, dtype):
    outputs = outputs.to(dtype)
    exact = value_and_gradient(make(), outputs.float(), labels)
    given = value_and_gradient(make().to(dtype), outputs, labels)
    assert_close(given, tuple(each.to(dtype) for each in exact), rtol=0, atol=0)
    with torch.autocast("cpu", dtype):
        assert_close(make()(outputs, labels), exact[0], rtol=0, atol=0)


@each_loss
def test_the_loss_follows_the_batch_to_its_device(make, outputs, labels):
    # The meta device holds no values, and confidences are read on the host.
    labels = labels if labels.is_floating_point() else labels.to("meta")
    assert make()(outputs.to("meta"), labels).is_meta


@each_loss
def test_an_empty_batch_has_no_loss(make, outputs, labels):
    assert value_and_gradient(make(), outputs[:0], labels[:0])[0] == 0


@pytest.mark.parametrize(("make", "outputs", "labels"), GROUPED.values(), ids=GROUPED)
@pytest.mark.parametrize("label", [0, 1])
def test_a_batch_with_no_positives_or_nothing_else_moves_nothing(make, outputs, labels, label):
    with pytest.warns(UserWarning, match=f"training nothing: .* no {1 - label} "):
        value, slope = value_and_gradient(make(), outputs, torch.full_like(labels, label))
    assert value == 0
    assert not slope.any()


@pytest.mark.parametrize(("labels", "lacking"), [(MARKED, "-1"), (2 * MARKED - 1, "0")])
def test_a_wrong_coding_is_told_the_right_one(labels, lacking):
    coding = r"-1 \(unlabelled\), 0 \(negative\), 1 \(positive\)"
    with pytest.warns(UserWarning, match=f"^PNULoss .* labels holds no {lacking} .* {coding}"):
        assert weak.PNULoss(0.4)(SCORES, labels) == 0


@pytest.mark.filterwarnings("error")
def test_a_group_that_is_not_needed_is_not_missed():
    assert weak.PNULoss(0.4, eta=0)(SCORES, MARKED) > 0
    assert weak.PNULoss(0.4, eta=1)(SCORES, 2 * MARKED - 1) != 0
    assert weak.PNULoss(0.4, sampled="together")(SCORES, MARKED) != 0


@pytest.mark.parametrize("case", [*GROUPED, "partial"])
def test_only_a_long_run_of_idle_batches_warns_once_training_has_begun(case):
    make, outputs, labels = CASES[case]
    loss, idle = make(), (torch.zeros_like(labels), torch.ones_like(labels))
    for run, expected in (MAX_IDLE - 1, 0), (MAX_IDLE - 1, 0), (2 * MAX_IDLE, 1):
        with warnings.catch_warnings(record=True, action="always") as caught:
            loss(outputs, labels)
            for step in range(run):  # as from a sorted table: the groups come, but never together
                loss(outputs, idle[step % 2])
        assert len(caught) == expected


def test_scores_and_marks_may_be_columns_of_any_type():
    loss = weak.NonNegativePULoss(prior=0.3)
    assert loss(SCORES[:, None], MARKED.long()) == loss(SCORES, MARKED)
    assert loss(SCORES, MARKED.float()[:, None]) == loss(SCORES, MARKED)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: weak.BackwardCorrectedLoss([[0.5, 0.5], [0.5, 0.5]]), "singular"),
        (lambda: weak.ForwardCorrectedLoss(torch.tensor(T).T), "Transpose it"),
        (lambda: weak.ForwardCorrectedLoss([[1, 0], [0, torch.nan]]), "outside 0 to 1"),
        (lambda: weak.ForwardCorrectedLoss(T, reduction="max"), "Choose one of: mean"),
        (lambda: weak.ForwardCorrectedLoss(T)(LOGITS[:, :2], LABELS), "each of 3 classes"),
        (lambda: weak.ForwardCorrectedLoss(T)(LOGITS, LABELS - 1), "holds -1"),
        (lambda: weak.ForwardCorrectedLoss(T)(LOGITS, LABELS + 1), "holds 3"),
        (lambda: weak.ForwardCorrectedLoss(T)(LOGITS, LABELS / 4), "holds 0.5"),
        (lambda: weak.ForwardCorrectedLoss(T)(LOGITS, LABELS[:1]), r"shape \(6,\)"),
        (lambda: weak.ComplementaryLabelLoss(1), "at least 2"),
        (lambda: weak.ComplementaryLabelLoss(2.5), "whole number"),
        (lambda: weak.PartialLabelLoss()(LOGITS, LABELS), r"shape \(6, 3\)"),
        (lambda: weak.NonNegativePULoss(prior=30), "between 0 and 1"),
        (lambda: weak.NonNegativePULoss(0.3, beta=-1), "beta"),
        (lambda: weak.NonNegativePULoss(0.3, loss="hinge"), "sigmoid, logistic"),
        (lambda: weak.NonNegativePULoss(0.3)(LOGITS, MARKED), "one value for each row"),
        (lambda: weak.NonNegativePULoss(0.3)(MARKED, SCORES), "Pass them first"),
        (lambda: weak.NonNegativePULoss(0.3)(SCORES, 2 * MARKED - 1), "from 0 to 1"),
        (lambda: weak.PNULoss(0.3, eta=2), "eta"),
        (lambda: weak.UnlabeledUnlabeledLoss((0.4, 0.4), 0.4), "too alike"),
        (lambda: weak.SimilarDissimilarLoss(0.5), "near 0.5"),
        (lambda: weak.PositiveConfidenceLoss()(SCORES, 80 * MARKED), "row 2 .* outside 0 to 1"),
        (lambda: weak.SingleClassConfidenceLoss(3)(LOGITS, LOGITS.softmax(1)), "from 0 to 2"),
        (lambda: weak.estimate_transition(LOGITS, 0.97), "such as 97"),
        (lambda: weak.estimate_transition(LOGITS.log()), "NaN"),
        (lambda: weak.dynamic_importance_weights(SCORES, SCORES[:0]), "at least one"),
        (lambda: weak.dynamic_importance_weights(SCORES.log(), SCORES), "NaN"),
        (lambda: weak.dynamic_importance_weights(SCORES.mean(), SCORES), "for each row"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@each_loss
@pytest.mark.parametrize("convert", [torch.Tensor.tolist, torch.Tensor.numpy, lambda _: None])
def test_what_is_not_a_tensor_is_named(make, outputs, labels, convert):
    first, second = inspect.signature(make().forward).parameters
    with pytest.raises(ValueError, match=f"^{first} is of type .* Pass a tensor"):
        make()(convert(outputs), labels)
    with pytest.raises(ValueError, match=f"^{second} is of type .* Pass a tensor"):
        make()(outputs, convert(labels))


NEEDED = {
    "transition": T,
    "prior": 0.3,
    "sets": (0.2, 0.7),
    "classes": 3,
    "observed": 0,
    "outputs": LOGITS,
    "losses": SCORES,
    "validation_losses": SCORES,
}


@pytest.mark.parametrize("public", weak.__all__)
@pytest.mark.parametrize("wrong", ["0.3", [[0.3], []], {"a": 1}, np.ones(3)], ids=repr)
def test_every_argument_of_a_wrong_type_is_named(public, wrong):
    call = getattr(weak, public)
    names = inspect.signature(call).parameters.keys() - {"non_negative"}
    needed = {name: NEEDED[name] for name in names & NEEDED.keys()}
    for name in names:
        with pytest.raises(ValueError, match=f"^(the )?{name} "):
            call(**needed | {name: wrong})


@pytest.mark.parametrize("kind", [np.float32, torch.tensor])
def test_a_number_may_come_from_numpy_or_torch(kind):
    assert weak.UnbiasedPULoss(kind(0.25)).prior == 0.25


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_importing_suffice_does_not_import_torch():
    done = run("import sys, suffice, suffice.cli; print('torch' in sys.modules)")
    assert done.stdout == "False\n", done.stderr


def test_without_the_extra_the_error_names_it():
    done = run("import sys; sys.modules['torch'] = None; import suffice.torch")
    assert "pip install '.[torch]'" in done.stderr.splitlines()[-1]
