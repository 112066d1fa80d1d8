import hashlib
import json

import pytest

from suffice_common import audit
from suffice_common.errors import BrokenAuditLog, VersionMismatch


def chain(*subjects):
    lines = []
    for subject in subjects:
        lines.append(audit.following(lines[-1] if lines else None, "ada", "did", subject, {})[1])
    return lines


def test_the_hash_is_as_documented():
    (line,) = chain("é\n\0")
    record = json.loads(line)
    stated = record.pop("hash")
    text = json.dumps(record, sort_keys=True, separators=(",", ":"))
    assert audit.verify([line, "\n"]).hash == stated == hashlib.sha256(text.encode()).hexdigest()


def test_every_change_to_a_chain_is_found():
    a, b, c = chain("first", "second", "third")
    noted = audit.verify([a, b, c]).hash
    for lines in (
        [b, c],
        [a, c],
        [a, c, b],
        [a, b, b, c],
        [a, b.replace("ada", "eve"), c],
        [a, b[:-5], c],
        [a, b],
        chain("first", "other", "third"),
    ):
        with pytest.raises(BrokenAuditLog):
            audit.verify(lines, noted)
    with pytest.raises(VersionMismatch, match="format 2"):
        audit.verify([a.replace('"format":1', '"format":2')])
