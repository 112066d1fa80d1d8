"""An owner's folder with a synthetic table, and a coordinator's side of talking to its peer."""

import csv
from contextlib import contextmanager

from suffice_common import tls
from suffice_common.encoding import Encoding
from suffice_common.protocol import Admit, Close, Describe, Request
from suffice_common.queries import Blocks
from suffice_common.study import Study
from suffice_common.wire import chunks
from suffice_common.wire.codec import decode_answer, encode_request
from suffice_common.wire.v1.peer_pb2_grpc import PeerStub
from suffice_peer.config import PeerConfig
from suffice_peer.gate.gate import Gate
from suffice_peer.serve import running

HEADER = ["Region", "income", "defaulted"]
ROWS = [[("North", "South")[i % 2], 1000 + i, "yes" if i % 4 == 0 else "no"] for i in range(2000)]
LABEL = Encoding(name="defaulted", levels=("no", "yes"))
REGION = Encoding(name="region", levels=("North", "South"))


def counts(rho=0.01, **fields):
    return Blocks(**{"rho": rho, "label": LABEL, "columns": (REGION,), **fields})


class Caller:
    """Speaks the protocol over any function from bytes to bytes, and keeps what came back."""

    def __init__(self, send):
        self.send, self.received = send, []

    def raw(self, ask, study="s", number=0):
        answer = self.send(encode_request(Request(study=study, number=number, ask=ask)))
        self.received.append(answer)
        return answer

    def ask(self, ask, study="s", number=0):
        return decode_answer(self.raw(ask, study, number))

    def offer(self):
        return self.ask(Describe()).datasets[0]

    def plan(self, exact=False, peers=("bank",), **fields):
        offer = self.offer()
        study = Study(peers=peers, layout="horizontal", label="defaulted", exact=exact)
        defaults = {
            "dataset": offer.name,
            "snapshot": offer.snapshot,
            "columns": tuple(offer.columns),
            "rho": 0 if exact else offer.study_rho,
        }
        return Admit(study=study, **defaults | fields)

    def admit(self, study="s", **fields):
        plan = self.plan(**fields)
        self.ask(plan, study)
        return plan

    def spend(self, rho, study="s"):
        self.admit(study, rho=rho)
        self.ask(counts(rho), study)
        self.ask(Close(), study)


class Site:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "peer.toml"
        self.authority = tls.Authority.create()
        self.authority.issue("bank", "peer").save(folder / "tls")
        self.write_rows(ROWS)
        self.configure()

    def write_rows(self, rows, header=HEADER, name="loans.csv"):
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])

    def configure(self, settings="", dataset="loans", path="loans.csv", port=0):
        self.file.write_text(
            f'name = "bank"\nlisten = "127.0.0.1:{port}"\nstate = "state"\ntls = "tls"\n'
            f'[datasets.{dataset}]\npath = "{path}"\n{settings}\n'
        )

    @property
    def config(self):
        return PeerConfig.load(self.file)

    def start(self):
        """A caller of a newly started gate, with no network between them."""
        return Caller(Gate(self.config).answer)

    @contextmanager
    def dial(self, port, credentials=None, name="bank"):
        credentials = credentials or self.authority.issue("hub", "coordinator")
        with tls.channel(f"127.0.0.1:{port}", name, credentials) as channel:
            call = PeerStub(channel).Ask
            yield Caller(lambda request: chunks.join(call(chunks.split(request), timeout=120)))

    @contextmanager
    def serve(self):
        with running(self.config) as peer, self.dial(peer.port) as caller:
            yield caller
