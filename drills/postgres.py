"""A real PostgreSQL server for tests, drills and benchmarks. It may crash and start again."""

import os
import shutil
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path

# PostgreSQL will not run as root.
AS_NOBODY = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups")


def binaries():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if not (found := shutil.which("initdb") or max(debian, default=None)):
        raise FileNotFoundError("PostgreSQL's server is not installed. On Debian: make servers")
    return Path(found).resolve().parent


class Postgres(AbstractContextManager):
    """On a socket in `home`, and on TCP only if given a `host`. `on` prefixes its commands."""

    def __init__(self, home, user="suffice", password="drill", host="", on=(), durable=True):
        self.home, self._on = home, on
        self._options = f"-c listen_addresses={host} -c fsync={durable} -k {home}"
        self.url = f"postgresql://{user}:{password}@/postgres?host={home}"
        home.mkdir(exist_ok=True)
        (home / "password").write_text(password)
        if os.geteuid() == 0:
            shutil.chown(home, "nobody")
            self._on = *on, *AS_NOBODY
        login = "-U", user, "--auth=scram-sha-256", "--pwfile=password"
        self._run("initdb", *login, "--no-sync", "--no-locale", "--encoding=UTF8")

    def start(self):
        self._run("pg_ctl", "--log=log", "-o", self._options, "start")

    def crash(self):
        """With no checkpoint, so the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "--mode=immediate", "stop")

    def running(self):
        return self._run("pg_ctl", "status", check=False).returncode == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.running():
            self.crash()

    def _run(self, program, *arguments, check=True):
        command = [*self._on, binaries() / program, "-D", "data", *arguments]
        return subprocess.run(command, cwd=self.home, stdout=subprocess.DEVNULL, check=check)
