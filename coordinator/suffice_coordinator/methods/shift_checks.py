"""What stops a study with a target, and what its model should warn of."""

from collections.abc import Iterator, Sequence

from suffice_common.errors import PeersDisagree, TooLittleSignal
from suffice_common.model import Finding
from suffice_coordinator.learning.class_rates import Mixture
from suffice_coordinator.learning.moments import ClassMoments
from suffice_coordinator.learning.shift import Populations
from suffice_coordinator.methods.plan import Plan
from suffice_coordinator.methods.soundness import CLEAR_CLASS

LEAST_ROWS = 30  # at the target; fewer say next to nothing of a population
UNREACHED = (0.05, 0.8)  # shares of the target that the sources lack: to warn of, and to refuse
LACKING = 10  # times the sources' share of those values; noise seldom lifts theirs that far
COARSE = 0.2  # total variation distance; a shift this large can cost points of AUC


def check_size(target: str, moments: ClassMoments) -> None:
    if moments.rows < (needed := max(LEAST_ROWS, CLEAR_CLASS * moments.sum_noise)):
        noisy = ", by a noisy count" if moments.sum_noise else ""
        raise TooLittleSignal(
            f'the target "{target}" has about {moments.rows:,.0f} rows to compare{noisy}, and '
            f'needs {needed:,.0f}. Add rows, or remove it from "target" and "peers".'
        )


def check_target(plan: Plan, target: str, populations: Populations) -> tuple[Finding, ...]:
    return *_reach(target, populations), *_blindness(target, populations), *_label(plan, target)


def check_mixture(mixture: Mixture, classes: Sequence[str]) -> tuple[Finding, ...]:
    """For a study that insists on class rates."""
    if mixture.fits:
        return ()
    fact = "The target differs in more than its class rates"
    if mixture.inside:
        message = f'{fact}, so the rates that were set may be far off. Try "shift" at "auto".'
        return (Finding(code="class_rates_doubtful", message=message),)
    lost = classes[int(mixture.rates.argmin())]
    message = (
        f'{fact}: the nearest rates would leave no "{lost}" at all. '
        'The model was not corrected. Try "shift" at "auto".'
    )
    return (Finding(code="shift_not_corrected", message=message),)


def check_close_call(mixture: Mixture) -> tuple[Finding, ...]:
    """For class rates that `auto` did not choose."""
    message = (
        "Other class rates would explain the target about as well as a shift in one column, and "
        'were not applied. If each class looks the same everywhere, set "shift" to "class_rates".'
    )
    close = mixture.fits and mixture.tells
    return (Finding(code="shift_unclear", message=message),) if close else ()


def _reach(target: str, populations: Populations) -> Iterator[Finding]:
    greatest_first = sorted(populations.unreached().items(), key=lambda item: -item[1][0])
    advice = "Weights make up for that in part at best, so check the model on such people."
    for column, (theirs, ours) in greatest_first:
        fact = (
            f'{theirs:.0%} of the rows of the target "{target}" have values of "{column}", or '
            f"blanks, that only about {ours:.0%} of the other peers' rows have."
        )
        if theirs > UNREACHED[1]:
            raise PeersDisagree(
                f'{fact} If the column only tells the peers apart, leave it out with "features". '
                "Otherwise add a peer with such people."
            )
        if theirs > max(UNREACHED[0], LACKING * ours):
            yield Finding(code="target_out_of_reach", message=f"{fact} {advice}")


def _blindness(target: str, populations: Populations) -> Iterator[Finding]:
    if populations.resolution > COARSE and not populations.shifted_columns():
        yield Finding(
            code="shift_unclear",
            message=f'No column of the target "{target}" differs beyond chance, but there are too '
            "few rows to rule out a large shift. Add rows to tell.",
        )


def _label(plan: Plan, target: str) -> Iterator[Finding]:
    label = plan.study.label
    if any(part.name == target and part.offers(label) for part in plan.parts):
        message = f'The target "{target}" has a column "{label}", which was not read.'
        yield Finding(code="target_label_unread", message=message)
