"""Deep networks on weak labels: asymmetric label noise, and overfitting on positives alone.

    nice python benchmarks/deep.py --data DIR

DIR holds mnist_5k.csv.gz and fashion_mnist_10k.csv.gz: a header, 784 pixels, then the label.
"""

import argparse
import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from suffice.torch import (
    BackwardCorrectedLoss,
    ForwardCorrectedLoss,
    NonNegativePULoss,
    UnbiasedPULoss,
    estimate_transition,
)
from suffice_coordinator.learning.mixing import is_singular

Loss = Callable[[Tensor, Tensor], Tensor]
Sample = tuple[Tensor, Tensor]
Figures = dict[str, float]

FLIPS = {
    # The matrix of the thesis's Equation 6.17. Its text has 1 -> 7 where the matrix has 7 -> 1.
    "mnist_5k": {2: 7, 3: 8, 5: 6, 6: 5, 7: 1},
    # Its pattern among look-alikes: boot -> sneaker -> sandal, pullover <-> coat, top -> shirt.
    "fashion_mnist_10k": {9: 7, 7: 5, 2: 4, 4: 2, 0: 6},
}
NOISE = 0.6
# Patrini 2016, Table 6.3: the full MNIST at that noise.
THESIS = {
    "clean labels": 97.9,
    "cross-entropy": 53.0,
    "backward": 93.0,
    "forward": 97.3,
    "backward, estimated": 67.4,
    "forward, estimated": 64.9,
}
CORRECTIONS = {"backward": BackwardCorrectedLoss, "forward": ForwardCorrectedLoss}
MARKED = 200
PU_EPOCHS = 50


def read(path: Path) -> Sample:
    table = torch.from_numpy(np.loadtxt(path, delimiter=",", skiprows=1, dtype=np.float32))
    return table[:, :-1] / 255, table[:, -1].long()


def split(images: Tensor, labels: Tensor) -> tuple[Sample, Sample]:
    """Four fifths to train on, and one to test."""
    test, train = torch.randperm(len(labels)).tensor_split([len(labels) // 5])
    return (images[train], labels[train]), (images[test], labels[test])


def network(outputs: int, dropout: float) -> nn.Module:
    """The thesis's: two hidden layers of 128, initialised as it says."""
    layers: list[nn.Module] = []
    for width in (784, 128):
        hidden = nn.Linear(width, 128)
        nn.init.kaiming_normal_(hidden.weight, nonlinearity="relu")
        layers += [hidden, nn.ReLU(), nn.Dropout(dropout)]
    last = nn.Linear(128, outputs)
    nn.init.uniform_(last.weight, -0.05, 0.05)
    return nn.Sequential(*layers, last)


def epoch(
    model: nn.Module, optimiser: torch.optim.Optimizer, loss: Loss, sample: Sample, batch: int
) -> None:
    images, labels = sample
    model.train()
    for rows in torch.randperm(len(labels)).split(batch):
        optimiser.zero_grad()
        loss(model(images[rows]), labels[rows]).backward()
        optimiser.step()
    model.eval()


def percent(hits: Tensor) -> float:
    return 100 * hits.float().mean().item()


def noisy_labels(name: str, train: Sample, test: Sample) -> Figures:
    """Test accuracy at the best of 40 epochs, judged by the loss on a tenth of the noisy labels."""
    images, labels = train
    transition = torch.eye(10)
    for true, wrong in FLIPS[name].items():
        transition[true, true], transition[true, wrong] = 1 - NOISE, NOISE
    observed = torch.multinomial(transition[labels], 1)[:, 0]

    def fit(loss: Loss, given: Tensor = observed) -> nn.Module:
        model = network(10, dropout=0.5)
        optimiser = torch.optim.Adagrad(model.parameters(), lr=0.01, eps=1e-6, fused=True)
        best, least = model, torch.inf
        held = len(given) // 10
        for _ in range(40):
            epoch(model, optimiser, loss, (images[held:], given[held:]), 128)
            if (risk := loss(model(images[:held]), given[:held]).item()) < least:
                best, least = copy.deepcopy(model), risk
        return best

    plain = nn.CrossEntropyLoss()
    models = {"clean labels": fit(plain, labels), "cross-entropy": fit(plain)}
    models |= {method: fit(loss(transition)) for method, loss in CORRECTIONS.items()}
    estimate = estimate_transition(models["cross-entropy"](images), percentile=97)
    while is_singular(estimate.numpy()):  # the thesis's remedy
        estimate = estimate.lerp(torch.eye(10), 0.1)
    models |= {f"{method}, estimated": fit(loss(estimate)) for method, loss in CORRECTIONS.items()}
    return {key: percent(model(test[0]).argmax(1) == test[1]) for key, model in models.items()}


def positives_alone(_name: str, train: Sample, test: Sample) -> Figures:
    """Even classes against odd, from a few marked positives and the other rows unlabelled."""
    images, positive = train[0], train[1] % 2 == 0
    marked = torch.zeros_like(positive)
    marked[positive.nonzero()[:MARKED]] = True
    prior = positive[~marked].float().mean().item()
    figures = {}
    for method, loss in ("unbiased", UnbiasedPULoss), ("non-negative", NonNegativePULoss):
        model, errors = network(1, dropout=0), []
        optimiser = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True)
        for _ in range(PU_EPOCHS):
            epoch(model, optimiser, loss(prior), (images, marked), 500)
            errors.append(percent((model(test[0])[:, 0] > 0) != (test[1] % 2 == 0)))
        figures[f"{method}: lowest test error"] = min(errors)
        figures[f"{method}: last test error"] = errors[-1]
        figures[f"{method}: last training risk"] = 100 * loss(prior)(model(images), marked).item()
    return figures


def table(
    experiment: Callable[[str, Sample, Sample], Figures],
    data: dict[str, Sample],
    seeds: int,
    published: Figures,
) -> Iterator[str]:
    """Markdown rows of mean ± standard deviation."""
    runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, sample in data.items():
        for seed in range(seeds):
            torch.manual_seed(seed)
            for row, figure in experiment(name, *split(*sample)).items():
                runs[row][name].append(figure)
    header = ["", *data, *(["thesis, full MNIST"] if published else [])]
    yield f"| {' | '.join(header)} |\n|{'---|' * len(header)}"
    for row, figures in runs.items():
        cells = [row, *(f"{np.mean(each):.1f} ± {np.std(each):.1f}" for each in figures.values())]
        yield f"| {' | '.join([*cells, str(published[row])] if published else cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seeds", type=int, default=5, help="the thesis took 5")
    options = parser.parse_args()
    paths = {name: options.data / f"{name}.csv.gz" for name in FLIPS}
    if missing := [path.name for path in paths.values() if not path.is_file()]:
        parser.error(f"{options.data} has no {' and no '.join(missing)}")
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # saturated losses make denormals, which are slow on a CPU
    data = {name: read(path) for name, path in paths.items()}
    print(f"Test accuracy in percent, at asymmetric noise {NOISE}\n")
    print(*table(noisy_labels, data, options.seeds, THESIS), sep="\n", flush=True)
    print(f"\nPercent, with {MARKED} marked positives, over {PU_EPOCHS} epochs\n")
    print(*table(positives_alone, data, options.seeds, {}), sep="\n")
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
