"""Every failure that a user can meet, with a stable code. A class's docstring is its help text."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar

BY_CODE: dict[str, type["SufficeError"]] = {}


class SufficeError(Exception):
    """Something failed inside Suffice. The log of the process that failed has the details."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500

    def __init_subclass__(cls, code: str, status: int) -> None:
        cls.code, cls.status = code, status
        BY_CODE[code] = cls


def from_code(code: str, message: str) -> SufficeError:
    """The typed error for a code that came from a peer, the store or the REST API."""
    return BY_CODE.get(code, SufficeError)(message)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that proposes the nearest known name, or nothing."""
    near = get_close_matches(name, list(known), n=1)
    return f' Did you mean "{near[0]}"?' if near else ""


class InvalidRequest(SufficeError, code="invalid_request", status=422):
    """A field is missing, unknown or out of range. Correct the field that the message names."""


class InvalidStudy(SufficeError, code="invalid_study", status=422):
    """The study cannot run as written. Change the field that the message names."""


class InvalidConfig(SufficeError, code="invalid_config", status=422):
    """A config file or an option is wrong. Correct the setting that the message names."""


class InvalidModel(SufficeError, code="invalid_model", status=422):
    """The file is not a model that this version reads. Fetch it again, or upgrade Suffice."""


class UnreadableTable(SufficeError, code="unreadable_table", status=422):
    """A table is empty, damaged or ambiguous. Fix it, or give the setting that is named."""


class UnknownColumn(SufficeError, code="unknown_column", status=422):
    """A column is not in the table or not on offer. Use one of those that the message lists."""


class UnknownPeer(SufficeError, code="unknown_peer", status=422):
    """The coordinator knows no such peer. Use a name from the list of peers."""


class PeersDisagree(SufficeError, code="peers_disagree", status=422):
    """Peers define the label or a shared column differently. An owner must map it to match."""


class TooLittleSignal(SufficeError, code="too_little_signal", status=422):
    """There are too few rows or classes to learn from. Add rows, or raise the study's budget."""


class LimitExceeded(SufficeError, code="limit_exceeded", status=413):
    """A stated limit of size was passed. Send less, or split the job."""


class NotFound(SufficeError, code="not_found", status=404):
    """Nothing has that ID or path. Check it against the list that it came from."""


class MethodNotAllowed(SufficeError, code="method_not_allowed", status=405):
    """The path does not take that HTTP method. Use one that the Allow header lists."""


class Conflict(SufficeError, code="conflict", status=409):
    """The request does not fit the current state. Read the state again, then retry."""


class Unauthenticated(SufficeError, code="unauthenticated", status=401):
    """The token or certificate is missing, wrong or expired. Ask the operator for a new one."""


class Forbidden(SufficeError, code="forbidden", status=403):
    """The token's role does not allow this. Ask an admin for a token with a higher role."""


class RateLimited(SufficeError, code="rate_limited", status=429):
    """There are too many requests or queued studies. Wait, then retry."""


class PeerUnavailable(SufficeError, code="peer_unavailable", status=503):
    """A peer does not answer. Ask its owner to start it, then retry."""


class PeerPaused(PeerUnavailable, code="peer_paused", status=503):
    """A peer's owner has paused it. Ask them to resume it, then retry."""


class StoreUnavailable(SufficeError, code="store_unavailable", status=503):
    """A database is unreachable or its disk is full. Restore it, then retry."""


class CoordinatorUnavailable(SufficeError, code="coordinator_unavailable", status=503):
    """The coordinator does not answer. Check its address and that it is running."""


class VersionMismatch(SufficeError, code="version_mismatch", status=409):
    """Two parts speak different versions of a protocol or format. Upgrade the older one."""


class WrongClock(SufficeError, code="wrong_clock", status=409):
    """A peer's clock and the coordinator's are minutes apart. Set both from a time server."""


class BrokenAuditLog(SufficeError, code="broken_audit_log", status=409):
    """An audit log was changed after it was written. Compare it with an export or a backup."""


class Refused(SufficeError, code="refused", status=403):
    """A peer's policy does not allow this. Change the study, or ask the peer's owner."""


class BudgetSpent(Refused, code="budget_spent", status=403):
    """A peer has too little privacy budget left. Refit from stored releases, or ask its owner."""


class ApprovalNeeded(Refused, code="approval_needed", status=403):
    """A peer's owner must approve the study first, with `suffice peer approve`."""


class SnapshotChanged(Refused, code="snapshot_changed", status=409):
    """A peer has published new data since the study began. Start the study again."""
