"""A whole federation in this process: real peers behind gRPC and TLS, and a real coordinator.

def test_it(federation):
    running = federation({"bank": frame_or_path, "insurer": other}, allow_exact=True)
    model = running.train(peers=["bank", "insurer"], layout="vertical", label="y", exact=True)
    running.client.get("/v1/peers")
    running.join("hospital", table)  # by invitation, as an outbound-only peer

Fixtures of a wider scope use `with Federation(folder, tables) as running` themselves.
"""

import json
import threading
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from suffice_common.study import Study
from suffice_common.tls import Authority
from suffice_coordinator import hub, serve, service
from suffice_coordinator.access import InvitationRequest, TokenRequest
from suffice_coordinator.config import LEASE
from suffice_coordinator.links.inbound import InboundLink
from suffice_coordinator.store import open_store
from suffice_coordinator.store.database import sqlite_url
from suffice_peer.admin import approve
from suffice_peer.config import DatasetConfig, PeerConfig
from suffice_peer.enrol import join
from suffice_peer.serve import running

WAIT = 120  # seconds; only a hang takes this long, however busy the machine
STUDY = {
    "peers": ["bank", "insurer"],
    "layout": "vertical",
    "label": "defaulted",
    "shared": ["age_band"],
}


def small_tables(rows=6_000):
    """Synthetic tables for `STUDY`. Low income and many claims each make a default likelier."""
    rng = np.random.default_rng(0)
    defaulted = rng.integers(2, size=rows)
    both = {"defaulted": defaulted, "age_band": rng.choice(["18-29", "30-39", "40+"], rows)}
    income = rng.normal(45_000 - 10_000 * defaulted, 10_000).round()
    return {
        "bank": pl.DataFrame(both | {"income": income}),
        "insurer": pl.DataFrame(both | {"claims": rng.poisson(1 + 2 * defaulted)}),
    }


def eventually(reached):
    deadline = time.monotonic() + WAIT
    while not reached():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def as_file(table, path):
    """A path stays as it is. A pandas or polars frame, or a dict of columns, is saved at `path`."""
    if isinstance(table, Path):
        return table
    if hasattr(table, "to_csv"):
        table.to_csv(path, index=False)
    else:
        pl.DataFrame(table).write_csv(path)
    return path


def peer_config(folder, name, table, authority, **settings):
    home = folder / name
    authority.issue(name, "peer").save(home / "tls")
    dataset = DatasetConfig(path=as_file(table, home / "table.csv"), **settings)
    return PeerConfig(
        name=name,
        listen="127.0.0.1:0",
        state=home / "state",
        tls=home / "tls",
        datasets={"data": dataset},
    )


class Federation(ExitStack):
    """`settings` go to every peer's DatasetConfig, and `per_peer[name]` to that peer's alone."""

    def __init__(self, folder, tables, per_peer=None, **settings):
        super().__init__()
        self.folder = folder
        self.authority = Authority.create()
        self.configs = {
            name: peer_config(
                folder, name, table, self.authority, **settings | (per_peer or {}).get(name, {})
            )
            for name, table in tables.items()
        }
        self.addresses = {}
        self.hub_address = "127.0.0.1:0"
        self._peers = {name: self.enter_context(ExitStack()) for name in tables}
        self.store = self.enter_context(open_store(sqlite_url(folder / "db"), durable=False))
        self._coordinator = self.enter_context(ExitStack())

    def __enter__(self):
        with ExitStack() as undo:
            undo.callback(self.close)
            for name in self.configs:
                self.start_peer(name)
            self.start_coordinator()
            undo.pop_all()
        return self

    def start_peer(self, name):
        """A peer that was stopped comes back on the same port, with its ledger."""
        config = self.configs[name]
        if not config.inbound:
            self._peers[name].enter_context(running(config))
            return
        config = config.model_copy(update={"listen": self.addresses.get(name, config.listen)})
        self.addresses[name] = f"127.0.0.1:{self._peers[name].enter_context(running(config)).port}"

    def invite(self, name, **fields):
        return self.service.admin.invite(InvitationRequest(peer=name, **fields), "test")

    def join(self, name, table, **settings):
        """Invite a peer, and return once it has dialled in."""
        home = self.folder / name
        join(self.invite(name).secret, home / "peer.toml")
        as_file(table, home / "table.csv")
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (home / "peer.toml").write_text(f'[datasets.data]\npath = "table.csv"\n{lines}')
        self.configs[name] = PeerConfig.load(home / "peer.toml")
        self._peers[name] = self.enter_context(ExitStack())
        self.start_peer(name)
        eventually(lambda: self.service.peer(name).online)

    def token(self, role, name=None, **fields):
        return self.service.tokens.issue(
            TokenRequest(name=name or role, role=role, **fields)
        ).secret

    def stop_peer(self, name):
        self._peers[name].close()

    def link(self, name):
        credentials = self.authority.issue("coordinator", "coordinator")
        return InboundLink(name, self.addresses[name], credentials)

    def start_coordinator(self, wrap=lambda link: link, patience=0.2, lease=LEASE):
        """Stop the coordinator, if it runs, and start another on the same store."""
        self.stop_coordinator()
        links = [wrap(self.link(name)) for name in self.addresses]
        enter = self._coordinator.enter_context
        self.hub = enter(hub.running(self.store, self.authority, self.hub_address))
        self.hub_address = self.hub.address
        self.service = enter(
            service.running(self.store, links, patience, hub=self.hub, lease=lease)
        )

    def stop_coordinator(self):
        self._coordinator.close()
        vars(self).pop("client", None)

    @cached_property
    def client(self):
        """An httpx client with an admin's token, for the REST API on a real port."""
        stack = self._coordinator
        listener = stack.enter_context(serve.listen("127.0.0.1:0"))
        server = serve.http_server(self.service)
        thread = threading.Thread(target=server.run, args=([listener],))
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{listener.getsockname()[1]}",
            headers={"Authorization": f"Bearer {self.token('admin', 'test')}"},
            timeout=WAIT,
            trust_env=False,
            verify=False,  # plain HTTP, so loading the system's authorities would only take time
        )
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return stack.enter_context(client)

    def remaining(self):
        """Each peer's budget, less what is spent or reserved."""
        return {peer.name: peer.datasets[0].remaining_rho for peer in self.service.peers()}

    def until(self, study_id, reached):
        for _ in range(WAIT * 50):
            if reached(status := self.service.study(study_id, 0.02)):
                return status
            assert not status.finished, status
        raise AssertionError(f"the study hangs: {status}")

    def finish(self, study_id):
        """The study's last status. Owners approve whatever waits for them."""
        approved = set()

        def finished(status):
            for name in set(status.progress.waiting_for) - approved:
                approve(self.configs[name], study_id)
                approved.add(name)
            return status.finished

        self.until(study_id, finished)
        return self.service.study(study_id, WAIT)

    def run(self, study=None, **fields):
        """The ID of the study, once it has succeeded. Otherwise its typed error is raised."""
        status = self.finish(self.service.create(study or Study(**fields)).id)
        if status.failure:
            raise status.failure.error()
        return status.id

    def train(self, study=None, **fields):
        return self.service.model(self.run(study, **fields))
