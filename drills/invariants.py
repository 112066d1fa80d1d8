"""What must hold once every study has ended, whatever struck meanwhile.

Three records are compared: each peer's ledger, the coordinator's store, and what the tripwires saw.
"""

import math
import sqlite3
from collections import defaultdict
from contextlib import closing

from drills.deployment import PEERS
from drills.tripwires import digest
from suffice_common.wire.codec import decode_answer, decode_request
from suffice_peer import admin
from suffice_peer.config import PeerConfig


def violations(deployment, abandoned=None):
    """In words. `abandoned` maps a study to the peer that stayed away from it for good."""
    abandoned = abandoned or {}
    found = list(_outcomes(deployment, abandoned))
    for peer in PEERS:
        config = PeerConfig.load(deployment.folder / peer / "peer.toml")
        charges, answers = _ledger(config)
        problems = [
            *_kept(answers, _received(deployment, peer), abandoned),
            *_balanced(config, charges, answers, abandoned),
            *(_drawn_once(deployment.watch.events, peer, answers) if deployment.watch else ()),
        ]
        found += [f"{peer}: {problem}" for problem in problems]
    for name, server in deployment.servers.items():
        if "Traceback" in server.log.read_text():
            found.append(f"{name}: its log has a traceback")
    return found


def _outcomes(deployment, abandoned):
    """A fault that heals fails no study. A peer that stays away fails it, by name."""
    for (study,) in deployment.rows("SELECT id FROM studies"):
        status = deployment.client.get(f"/v1/studies/{study}").raise_for_status().json()
        failure = status.get("failure") or {}
        if study in abandoned:
            named = f'peer "{abandoned[study]}"' in failure.get("detail", "")
            right = named and failure["code"] == "peer_unavailable"
        else:
            right = deployment.client.get(f"/v1/studies/{study}/model").is_success
        if not right:
            yield f"study {study} is {status['state']}: {failure}"


def _ledger(config):
    with closing(sqlite3.connect(config.state / "ledger.sqlite")) as ledger:
        return [
            {(study, number): value for study, number, value in ledger.execute(query)}
            for query in (
                "SELECT study, number, rho FROM charges",
                "SELECT study, number, bytes FROM answers",
            )
        ]


def _received(deployment, peer):
    query = "SELECT study, request, answer FROM exchanges WHERE peer = :peer AND answer IS NOT NULL"
    return {
        (study, decode_request(bytes(request)).number): bytes(answer)
        for study, request, answer in deployment.rows(query, peer=peer)
    }


def _kept(answers, received, abandoned):
    for key, answer in received.items():
        if answers.get(key) != answer:
            yield f"the coordinator holds a release {key} that is not the ledger's"
    for key in answers.keys() - received.keys():
        if key[0] not in abandoned:
            yield f"release {key} was lost"


def _balanced(config, charges, answers, abandoned):
    """A query that was charged and then abandoned stays charged: that errs on the safe side."""
    costs = {key: decode_answer(answer).cost.rho for key, answer in answers.items()}
    costs = {key: rho for key, rho in charges.items() if key[0] in abandoned} | costs
    for key in costs.keys() | charges.keys():
        if costs.get(key) != charges.get(key):
            yield f"release {key} cost {costs.get(key)} and was charged {charges.get(key)}"
    (budget,) = admin.budget(config)
    if not math.isclose(budget.spent_rho, total := math.fsum(costs.values()), rel_tol=1e-12):
        yield f"the ledger has spent {budget.spent_rho}, and its releases add up to {total}"
    if budget.reserved_rho:
        yield f"{budget.reserved_rho} is still reserved"


def _drawn_once(events, peer, answers):
    """Noise may be drawn again only while no draw has been let out."""
    sent = defaultdict(set)
    for event in events:
        key = event.study, event.number
        if (event.who, event.stage) == (peer, "release about to leave"):
            sent[key].add(event.digest)
        elif (event.who, event.stage) == (peer, "noise drawn") and key in sent:
            yield f"release {key} was drawn again after it had left"
    for key, digests in sent.items():
        if digests != {digest(answers.get(key, b""))}:
            yield f"release {key} left in a version that is not the ledger's"
