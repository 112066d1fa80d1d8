"""Messages travel in pieces, since gRPC and its proxies cap one message at 4 MiB by default."""

from collections.abc import Iterable, Iterator

from suffice_common.errors import LimitExceeded
from suffice_common.wire.v1.peer_pb2 import Chunk

MIB = 1 << 20
CHUNK_BYTES = MIB
MAX_REQUEST_BYTES = 32 * MIB  # over a million weights as JSON
MAX_ANSWER_BYTES = 256 * MIB  # `queries.MAX_VALUES` at 8 bytes each, and room for level names


def split(message: bytes) -> Iterator[Chunk]:
    for start in range(0, len(message), CHUNK_BYTES):
        yield Chunk(data=message[start : start + CHUNK_BYTES])


def join(chunks: Iterable[Chunk], limit: int = MAX_ANSWER_BYTES) -> bytes:
    """The whole message. Reading stops as soon as it passes `limit` bytes."""
    message = bytearray()
    for chunk in chunks:
        message += chunk.data
        if len(message) > limit:
            raise too_large(limit)
    return bytes(message)


def too_large(limit: int) -> LimitExceeded:
    return LimitExceeded(
        f"a message between coordinator and peer may have at most {limit // MIB} MiB. "
        "Use fewer columns or classes."
    )
