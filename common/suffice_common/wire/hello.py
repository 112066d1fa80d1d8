"""How a peer that dials introduces itself, and how a coordinator turns it away."""

import time
from typing import NoReturn

import grpc

from suffice_common.errors import SufficeError, WrongClock, from_code
from suffice_common.protocol import VERSION
from suffice_common.wire.codec import check_version
from suffice_common.wire.v1.peer_pb2 import Hello

MAX_SKEW = 300  # seconds, as in Kerberos; beyond it the two audit logs no longer line up
_REFUSED = grpc.StatusCode.FAILED_PRECONDITION


def hello() -> Hello:
    return Hello(version=VERSION, time=int(time.time()))


def check_hello(given: Hello) -> None:
    check_version(coordinator=VERSION, peer=given.version)
    if abs(skew := given.time - int(time.time())) > MAX_SKEW:
        raise WrongClock(
            f"the peer's clock is {abs(skew) // 60:,} minutes "
            f"{'ahead of' if skew > 0 else 'behind'} the coordinator's. Correct the wrong one."
        )


def refuse(context: grpc.ServicerContext, error: SufficeError) -> NoReturn:
    context.abort(_REFUSED, f"{error.code}: {error}")


def refusal(error: grpc.RpcError) -> SufficeError | None:
    """What `refuse` sent, if that is why the call failed."""
    code, _, message = (error.details() or "").partition(": ")
    return from_code(code, message) if error.code() is _REFUSED else None
