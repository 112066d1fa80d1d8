"""The process that hosts a simulation's peers. It imports their modules once, then forks each.

Threads do not survive a fork. So until the last one, gRPC and polars are imported but not used,
which would start their pools.
"""

import gc
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from suffice.memory import reuse_freed_memory
from suffice.simulation.remote import Job, send
from suffice.threads import limit_blas
from suffice_common.errors import PeerUnavailable, SufficeError

if TYPE_CHECKING:
    from suffice_peer.config import PeerConfig


def main(folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _host(Job(**json.loads(input())), folder)
    except SufficeError as error:
        send(sys.stdout, _refusal(error))
        sys.stdin.read()  # the parent still uses the folder
    except (EOFError, KeyboardInterrupt):
        pass
    finally:
        # Their ledgers are thrown away, so the peers have nothing to finish.
        for child in multiprocessing.active_children():
            child.kill()
        for child in multiprocessing.active_children():
            child.join()
        shutil.rmtree(folder, ignore_errors=True)


def _host(job: Job, folder: Path) -> None:
    share = max((os.cpu_count() or 1) // max(len(job.sources), 1), 1)
    limit_blas()  # the engine has threads of its own
    reuse_freed_memory()
    os.environ.setdefault("POLARS_MAX_THREADS", str(share))
    gc.disable()  # imports make no garbage, and collecting would only slow them
    from suffice.simulation import owners
    from suffice_peer.admin import approve

    configs = owners.set_up(job, folder)
    owners.warm_up(configs.values())
    gc.freeze()
    gc.enable()
    reports = {name: _start(config) for name, config in configs.items()}
    threading.Thread(target=_gather, args=(reports,), daemon=True).start()
    for order in map(json.loads, sys.stdin):
        for peer in order["peers"]:
            approve(configs[peer], order["study"])
        send(sys.stdout, {"result": None})


def _start(config: "PeerConfig") -> Connection:
    reader, writer = multiprocessing.Pipe(duplex=False)
    # Elsewhere the system's own libraries do not survive a fork.
    context = (
        multiprocessing.get_context("fork")
        if sys.platform == "linux"
        else multiprocessing.get_context("spawn")
    )
    with writer:
        context.Process(target=_serve, args=(config, writer)).start()
    return reader


def _serve(config: "PeerConfig", report: Connection) -> None:
    """A peer's process. It ends with its host."""
    from suffice_peer.serve import running

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    host = multiprocessing.parent_process()
    assert host
    try:
        with running(config) as peer:
            started = {"address": f"127.0.0.1:{peer.port}", "notes": list(peer.notes)}
            report.send_bytes(json.dumps(started).encode())
            host.join()
    except SufficeError as error:
        report.send_bytes(json.dumps(_refusal(error)).encode())


def _gather(reports: Mapping[str, Connection]) -> None:
    """Tell the parent where the peers listen, or why one could not start."""
    peers = {}
    for name, report in reports.items():
        try:
            peers[name] = peer = json.loads(report.recv_bytes())
        except EOFError:
            peer = _refusal(PeerUnavailable("it died while starting. See above, or check memory."))
        if "code" in peer:
            send(sys.stdout, peer | {"detail": f'peer "{name}": {peer["detail"]}'})
            return
    send(sys.stdout, {"result": peers})


def _refusal(error: SufficeError) -> dict[str, str]:
    return {"code": error.code, "detail": str(error)}


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # the parent waits for this, and no module has anything left to tidy
