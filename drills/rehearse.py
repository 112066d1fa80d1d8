"""`make rehearse`: from the image to a prediction, with each party in a network of its own.

Commands, volumes, variables and open ports come from the files in deploy/compose. buildah stands
in for Docker, and this machine's PostgreSQL for the `postgres` image.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from drills.postgres import Postgres
from drills.server import until
from tests.federation import STUDY, small_tables

ROOT = Path(__file__).parents[1]
TOOLS = ROOT / "build/tools/bin"
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
MACHINES = "coordinator", "analyst", *STUDY["peers"]
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(MACHINES, 1)}
PASSWORD = "rehearsal"
FIREWALL = """table inet wall {{ chain input {{
    type filter hook input priority 0; policy drop;
    iif lo accept; ct state established accept; {ports}
}}; }}"""


def run(*command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def on(machine):
    return "nsenter", f"--net=/run/netns/{machine}"


def services(file):
    variables = os.environ | {"DATABASE_PASSWORD": PASSWORD}
    command = TOOLS / "docker-compose", "-f", file, "config", "--format", "json"
    return json.loads(run(*command, env=variables))["services"]


def check_manifests():
    services(ROOT / "docker-compose.yml")
    for chart in (ROOT / "deploy/helm").iterdir():
        run(TOOLS / "helm", "lint", "--strict", chart)
        run(TOOLS / "helm", "template", "rehearsal", chart)


def build(buildah):
    base = run(*buildah, "from", "scratch").strip()
    run(*buildah, "add", "-q", base, (ROOT / "build/base").resolve(), "/")
    run(*buildah, "copy", "-q", base, BUNDLE, BUNDLE)  # so pip trusts what this machine does
    settings = "--env", f"PIP_CERT={BUNDLE}", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"
    run(*buildah, "config", *settings, base)
    run(*buildah, "commit", "-q", "--rm", base, "localhost/base")
    options = "--isolation=chroot", "--pull-never", "--format=docker", "--tag=suffice:local"
    run(*buildah, "build", *options, "--build-arg=BASE=localhost/base", "-fdeploy/Dockerfile", ROOT)


def wire(published):
    """Join the machines to one switch. Each drops whatever arrives, but for `published` ports."""
    run("mount", "--mkdir", "-t", "tmpfs", "drill", "/run/netns")
    run("ip", "netns", "add", "switch")
    run("ip", "-n", "switch", "link", "add", "name", "lan", "up", "type", "bridge")
    for name, address in ADDRESSES.items():
        run("ip", "netns", "add", name)
        for change in (
            f"-n switch link add name {name} up master lan type veth peer name eth0 netns {name}",
            f"-n {name} address add {address}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        ):
            run("ip", *change.split())
        ports = "".join(f"tcp dport {port['target']} accept;" for port in published.get(name, ()))
        run(*on(name), "nft", "-f", "-", input=FIREWALL.format(ports=ports))


def check_blocked(peer):
    """A closed port refuses a connection at once. Only a firewall leaves it unanswered."""
    knock = "timeout", "1", "bash", "-c", f"</dev/tcp/{ADDRESSES[peer]}/7700"
    assert subprocess.run([*on("coordinator"), *knock]).returncode == 124, f"{peer} is reachable"


class Container:
    """A compose service on one of the machines. Its files are in `folder`."""

    def __init__(self, buildah, folder, service):
        self._folder, self._service = folder, service
        options = [f"--volume={folder.parent / 'hosts'}:/etc/hosts:ro", "--cap-drop=all"]
        options.append("--no-hosts")  # or its own would cover that one, some of the time
        for volume in service["volumes"]:
            source = folder / volume["source"]
            if volume["type"] == "volume":
                run("install", "-d", "-o", "10001", "-g", "10001", source)
            options.append(f"--volume={source}:{volume['target']}{':ro' * ('read_only' in volume)}")
        options += [f"--env={key}={value}" for key, value in service.get("environment", {}).items()]
        self._buildah, self._options = buildah, options

    def _fresh(self):
        """Each command gets its own container: two in one would undo each other's mounts."""
        name = run(*self._buildah, "from", "--pull-never", self._service["image"]).strip()
        start = *self._buildah, "run", "--isolation=chroot", *self._options, name
        return *on(self._folder.name), *start

    def run(self, command, stdin=""):
        print(f"{self._folder.name}$ {command}")
        return run(*self._fresh(), "sh", "-c", command, input=stdin)

    def up(self):
        """It ends with the drill's process namespace."""
        subprocess.Popen([*self._fresh(), *self._service["command"]], stdin=subprocess.DEVNULL)

    def healthy(self):
        check = [*self._fresh(), "python", "/opt/suffice/healthcheck.py"]
        return subprocess.run(check, input=b"", capture_output=True).returncode == 0


def rehearse(folder, buildah, stack):
    tables, described = small_tables(), {}
    for name, role in {"coordinator": "coordinator"}.items() | {(p, "peer") for p in tables}:
        shutil.copytree(ROOT / "deploy/compose" / role, folder / name)
        described[name] = services(folder / name / "compose.yml")[role]
    for name, table in tables.items():
        (folder / name / "data").mkdir()
        table.write_csv(folder / name / "data/table.csv")
        (folder / name / "peer.toml").write_text('[datasets.data]\npath = "/data/table.csv"\n')
    hosts = f"127.0.0.1 localhost database\n{ADDRESSES['coordinator']} coordinator.example\n"
    (folder / "hosts").write_text(hosts)
    wire({name: service.get("ports", ()) for name, service in described.items()})
    database = Postgres(folder / "pg", password=PASSWORD, host="127.0.0.1", on=on("coordinator"))
    stack.enter_context(database)
    nodes = {name: Container(buildah, folder / name, each) for name, each in described.items()}
    coordinator = nodes["coordinator"]
    token = coordinator.run(
        "suffice coordinator init --listen 0.0.0.0:8400 --advertise coordinator.example:7701"
    )
    coordinator.up()
    invitations = {name: coordinator.run(f"suffice coordinator invite {name}") for name in tables}
    until(coordinator.healthy, "the coordinator")
    for name, invitation in invitations.items():
        check_blocked(name)
        nodes[name].run("suffice peer join -", invitation)
        nodes[name].up()
    for name in tables:
        until(nodes[name].healthy, name)
    analyse(folder / "analyst", buildah, token, coordinator.run("cat state/authority/ca.pem"))


def analyse(folder, buildah, token, authority):
    variables = {"URL": "https://coordinator.example:8400", "TOKEN": token.strip(), "CA": "ca.pem"}
    desk = {
        "image": "suffice:local",
        "volumes": [{"type": "volume", "source": "desk", "target": "/srv/suffice"}],
        "environment": {f"SUFFICE_{name}": value for name, value in variables.items()},
    }
    analyst = Container(buildah, folder, desk)
    (folder / "desk/ca.pem").write_text(authority)
    (folder / "desk/study.json").write_text(json.dumps(STUDY))
    (folder / "desk/rows.csv").write_text("age_band,income,claims\n40+,60000,0\n40+,20000,5\n")
    analyst.run("suffice study train study.json --out model.json")
    rows = csv.DictReader(analyst.run("suffice predict model.json rows.csv").splitlines())
    assert [row["prediction"] for row in rows] == ["0", "1"], "the model has learnt nothing"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, help="A buildah store that already has the image.")
    images = parser.parse_args().images
    check_manifests()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="suffice-rehearsal-")))
        folder.chmod(0o711)  # the containers and PostgreSQL run as other users
        # The containers' layers are mounted under it, and all go with it.
        run("mount", "--bind", folder, folder)
        stack.callback(run, "umount", "--lazy", folder)
        store = f"--root={images or folder / 'images'}", f"--runroot={folder / 'run'}"
        buildah = "buildah", *store, "--storage-driver=overlay"
        if not images:
            build(buildah)
        rehearse(folder, buildah, stack)
    print("Joined, trained and predicted, with all inbound traffic to the peers dropped.")


if __name__ == "__main__":
    main()
