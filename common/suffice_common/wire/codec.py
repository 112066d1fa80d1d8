"""Requests and answers as bytes. Neither side trusts what the other sent."""

import math

import numpy as np
from google.protobuf.message import DecodeError
from pydantic import ValidationError

from suffice_common.errors import InvalidRequest, SufficeError, VersionMismatch, from_code
from suffice_common.privacy import Cost
from suffice_common.protocol import VERSION, Answer, DatasetOffer, Done, Offer, Release, Request
from suffice_common.schema import explain
from suffice_common.wire.v1 import peer_pb2 as pb

_SUMS = np.dtype("<i8")
_MAX_AXES = 8  # queries have three at most
_MAX_REFUSAL = 4_000  # characters; enough to list the columns on offer


def encode_request(request: Request) -> bytes:
    return pb.Request(version=VERSION, json=request.model_dump_json().encode()).SerializeToString()


def decode_request(data: bytes) -> Request:
    try:
        message = pb.Request.FromString(data)
    except DecodeError:
        raise InvalidRequest("the request is not a Suffice message. Check the sender.") from None
    check_version(coordinator=message.version, peer=VERSION)
    try:
        return Request.model_validate_json(message.json)
    except ValidationError as error:
        raise InvalidRequest(f"the request is not valid: {explain(error)}") from None


def encode_answer(answer: Answer | SufficeError) -> bytes:
    message = pb.Answer(version=VERSION)
    match answer:
        case Offer():
            message.offer.CopyFrom(pb.Offer(datasets=map(_pack_dataset, answer.datasets)))
        case Done():
            message.done.SetInParent()
        case Release():
            _pack_release(answer, message.release)
        case SufficeError():
            message.refusal.code = answer.code
            message.refusal.message = str(answer)[:_MAX_REFUSAL]
    return message.SerializeToString()


def decode_answer(data: bytes) -> Answer:
    """The peer's answer. A refusal is raised as the error of its code."""
    try:
        message = pb.Answer.FromString(data)
        check_version(coordinator=VERSION, peer=message.version)
        match message.WhichOneof("kind"):
            case "offer":
                return Offer(datasets=tuple(map(_unpack_dataset, message.offer.datasets)))
            case "done":
                return Done()
            case "release":
                return _unpack_release(message.release)
            case "refusal":
                raise from_code(message.refusal.code, message.refusal.message[:_MAX_REFUSAL])
        raise ValueError("it is empty")
    except (DecodeError, ValueError) as error:
        fault = explain(error) if isinstance(error, ValidationError) else error
        raise SufficeError(f"the answer is malformed: {fault}. Tell the peer's owner.") from None


def check_version(coordinator: int, peer: int) -> None:
    if coordinator != peer:
        raise VersionMismatch(
            f"the coordinator speaks version {coordinator} of the protocol and the peer version "
            f"{peer}. Upgrade the {'peer' if peer < coordinator else 'coordinator'}."
        )


def _pack_dataset(dataset: DatasetOffer) -> pb.Dataset:
    columns = [
        pb.Column(
            name=name,
            kind=declared.kind,
            levels=None if declared.levels is None else pb.Column.Levels(levels=declared.levels),
            knots=declared.knots,
        )
        for name, declared in dataset.columns.items()
    ]
    return pb.Dataset(columns=columns, **dataset.model_dump(exclude={"columns"}))


def _unpack_dataset(dataset: pb.Dataset) -> DatasetOffer:
    columns = {
        column.name: {
            "kind": column.kind if column.HasField("kind") else None,
            "levels": tuple(column.levels.levels) if column.HasField("levels") else None,
            "knots": tuple(column.knots) or None,
        }
        for column in dataset.columns
    }
    fields = {name: getattr(dataset, name) for name in DatasetOffer.model_fields}
    return DatasetOffer.model_validate(fields | {"columns": columns})


def _pack_release(release: Release, message: pb.Release) -> None:
    message.shape.extend(release.sums.shape)
    message.sums = release.sums.astype(_SUMS, copy=False).tobytes()
    message.unit, message.scale, message.threshold = release.unit, release.scale, release.threshold
    message.rho, message.delta = release.cost.rho, release.cost.delta
    for counts in release.levels:
        names = sorted(counts)
        message.levels.add(names=names, counts=[counts[name] for name in names])


def _unpack_release(message: pb.Release) -> Release:
    shape, sums = tuple(message.shape), message.sums
    if not 1 <= len(shape) <= _MAX_AXES or math.prod(shape) * _SUMS.itemsize != len(sums):
        raise ValueError("its sums do not fill its shape")
    figures = message.unit, message.scale, message.threshold
    if not all(0 <= figure < 2**63 for figure in figures) or message.unit < 1e-9:
        raise ValueError("its unit, noise scale or threshold is out of range")
    return Release(
        sums=np.frombuffer(sums, dtype=_SUMS).reshape(shape),
        unit=message.unit,
        scale=message.scale,
        cost=Cost(rho=message.rho, delta=message.delta),
        levels=tuple(dict(zip(c.names, c.counts, strict=True)) for c in message.levels),
        threshold=message.threshold,
    )
