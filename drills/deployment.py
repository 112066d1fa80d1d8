"""A coordinator and two peers as processes on loopback, with everything that can break them.

The bank dials out through an HTTP CONNECT proxy. The insurer listens, behind a TCP relay.
"""

import json
from contextlib import ExitStack

import httpx
import sqlalchemy as sql

from drills.disk import Disk
from drills.postgres import Postgres
from drills.server import HANG, Server, until
from drills.tripwires import watching
from suffice_coordinator import home
from suffice_coordinator.access import TokenRequest
from suffice_coordinator.config import CoordinatorConfig
from tests.coordinator.network import middlebox
from tests.federation import STUDY, as_file, small_tables

OUTBOUND, INBOUND = PEERS = "bank", "insurer"
ANY_PORT = "127.0.0.1:0"
ROWS = 3_000  # enough that noise never drowns the signal
PEER_CONFIG = """\
{route}
[datasets.data]
path = "table.csv"
lifetime_epsilon = 1000
"""


class Deployment(ExitStack):
    """`settings` go to the coordinator's config."""

    def __init__(self, folder, *, postgres=False, disks=False, tripwires=False, **settings):
        super().__init__()
        self.folder, self.servers, self.disks = folder, {}, {}
        with ExitStack() as undo:
            undo.callback(self.close)
            if disks:
                for name in ("coordinator", *PEERS):
                    self.disks[name] = self.enter_context(Disk(folder / name))
            (folder / "coordinator").mkdir(parents=True, exist_ok=True)
            self.postgres = postgres and self.enter_context(Postgres(folder / "coordinator/pg"))
            self.watch = tripwires and self.enter_context(watching(folder / "watch"))
            self.boxes = {
                name: self.enter_context(middlebox(ANY_PORT, proxy=name == OUTBOUND))
                for name in PEERS
            }
            self._set_up_coordinator(
                settings | ({"database": self.postgres.url} if postgres else {})
            )
            for name, table in small_tables(ROWS).items():
                self._set_up_peer(name, table)
            for name in self.servers:
                self.start(name)
            undo.pop_all()

    def start(self, name):
        server = self.servers[name]
        server.start()
        if name == "coordinator":
            self.boxes[OUTBOUND].target = server.address("peers connect on")
            self.client.base_url = server.address("listening on")
        elif name == INBOUND:
            self.boxes[INBOUND].target = server.address("is serving on")

    def kill(self, name):
        if name != OUTBOUND:  # the port that it frees may go to some other program
            self.boxes[INBOUND if name == INBOUND else OUTBOUND].target = ANY_PORT
        self.servers[name].kill()

    def token(self, name, role="analyst"):
        with home.administration(self.config) as admin:
            return admin.issue_token(TokenRequest(name=name, role=role), "drill").secret

    def begin_study(self):
        """Its ID. A peer may still be dialling, which is answered with 503."""

        def accepted():
            response = self.client.post("/v1/studies", json=STUDY)
            return response.status_code != 503 and response.raise_for_status().json()["id"]

        return until(accepted, "a study to be accepted")

    def rows(self, query, **values):
        """Straight from the coordinator's database."""
        with self._engine.connect() as connection:
            return connection.execute(sql.text(query), values).all()

    def settled(self):
        """Whether every study has ended, and every peer has been told."""
        for server in self.servers.values():
            server.check_alive()
        return not self.rows("SELECT id FROM studies WHERE NOT settled")

    def _set_up_coordinator(self, settings):
        path = self.folder / "coordinator/coordinator.toml"
        home.initialise(path)
        advertise = [f"127.0.0.1:{self.boxes[OUTBOUND].port}"]
        settings |= {"listen": ANY_PORT, "peer_listen": ANY_PORT, "advertise": advertise}
        path.write_text("".join(f"{key} = {json.dumps(v)}\n" for key, v in settings.items()))
        self.config = CoordinatorConfig.load(path)
        self._engine = sql.create_engine(self.config.database_url, pool_pre_ping=True)
        self.callback(self._engine.dispose)
        headers = {"Authorization": f"Bearer {self.token('drill')}"}
        self.client = self.enter_context(
            httpx.Client(headers=headers, timeout=HANG, trust_env=False)
        )
        self._add_server("coordinator", path)

    def _set_up_peer(self, name, table):
        folder, box = self.folder / name, f"127.0.0.1:{self.boxes[name].port}"
        home.add_peer(self.config, name, box if name == INBOUND else None, folder / "tls")
        as_file(table, folder / "table.csv")
        route = f'listen = "{ANY_PORT}"' if name == INBOUND else f'proxy = "http://{box}"'
        (folder / "peer.toml").write_text(PEER_CONFIG.format(route=route))
        self._add_server(name, folder / "peer.toml")

    def _add_server(self, name, config):
        watch = self.watch and self.watch.server_address
        self.servers[name] = Server(name, config, self.folder / f"{name}.log", watch)
        self.callback(self.servers[name].kill)
