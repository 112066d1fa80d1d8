"""`suffice whoami` and `suffice admin ...`: tokens, invitations and the audit log, over REST."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from suffice.cli.coordinator import Inbound, Peer
from suffice.cli.output import replacing
from suffice.cli.remote import Result, columns, remote, say

if TYPE_CHECKING:
    from suffice.client import Client
    from suffice_common.schema import Document

whoami_app = typer.Typer()
app = typer.Typer(help="Manage a coordinator from afar, as an admin.", no_args_is_help=True)


@remote(whoami_app, "whoami", "whoami --url https://coordinator.example:8400")
def whoami(client: "Client") -> Result:
    """Show the name, the role and the end of your token."""
    token = client.whoami()
    return Result(token, _records([token]))


@remote(app, "token", "admin token dashboard --role viewer > dashboard.token")
def token(
    client: "Client",
    name: Annotated[str, typer.Argument(help="Whose token it is.")],
    role: Literal["viewer", "analyst", "admin"] = "analyst",
    days: Annotated[float | None, typer.Option(help="How long it lasts. By default, 90.")] = None,
) -> Result:
    """Print a new token. An earlier one of the same name stops working."""
    issued = client.admin.issue_token(name, role, days)
    return Result(issued, issued.secret)


@remote(app, "invite", "admin invite bank")
def invite(
    client: "Client",
    name: Peer,
    hours: Annotated[float | None, typer.Option(help="How long it lasts. By default, 72.")] = None,
    address: Inbound = None,
) -> Result:
    """Print an invitation for `suffice peer join`. It works once."""
    issued = client.admin.invite(name, hours, address)
    say(f"Send this privately. It works until {issued.expires_at:%F %R} UTC:")
    return Result(issued, issued.secret)


@remote(app, "list", "admin list tokens")
def list_all(client: "Client", kind: Literal["peers", "tokens", "invitations"]) -> Result:
    """List the peers, tokens or invitations on record."""
    admin = client.admin
    lists: dict[str, Callable[[], Sequence[Document]]]
    lists = {"peers": admin.members, "tokens": admin.tokens, "invitations": admin.invitations}
    records = lists[kind]()
    return Result(records, _records(records) if records else f"There are no {kind}.")


@remote(app, "revoke", "admin revoke token dashboard")
def revoke(
    client: "Client",
    kind: Literal["peer", "token", "invitation"],
    name: Annotated[str, typer.Argument(help="A name, or an invitation's ID.")],
) -> Result:
    """End a peer's certificates, a token or an invitation, at once."""
    admin = client.admin
    ends = {
        "peer": admin.revoke_peer,
        "token": admin.revoke_token,
        "invitation": admin.revoke_invitation,
    }
    ends[kind](name)
    return Result({"revoked": name}, f"Revoked {kind} {name}.")


@remote(app, "delete-study", "admin delete-study ID --yes")
def delete_study(
    client: "Client",
    study_id: Annotated[str, typer.Argument(metavar="ID")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> Result:
    """Delete a finished study, its releases and its model. Its budget stays spent."""
    if not yes:
        typer.confirm(f"Delete {study_id}? It cannot be brought back.", abort=True, err=True)
    client.admin.delete_study(study_id)
    return Result({"deleted": study_id}, f"Deleted {study_id}.")


@remote(app, "audit", "admin audit --limit 20")
def audit(
    client: "Client", limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 50
) -> Result:
    """Show who did what, newest first."""
    records = list(islice(client.admin.audit(), limit))
    rows = [(each.number, each.at, each.actor, each.action, each.subject) for each in records]
    return Result(records, columns(("number", "at", "actor", "action", "subject"), rows))


@remote(app, "verify-audit", "admin verify-audit")
def verify_audit(client: "Client") -> Result:
    """Have the coordinator check its audit log, and print the last hash."""
    head = client.admin.verify_audit()
    return Result(head, f"{head.number} records are intact. Note the last hash: {head.hash}")


@remote(app, "export-audit", "admin export-audit --out audit.jsonl")
def export_audit(
    client: "Client", out: Annotated[Path, typer.Option(help="Where to write it.")]
) -> Result:
    """Save the whole audit log, oldest first, as lines of JSON."""
    with replacing(out, ()) as file:
        file.write(client.admin.export_audit())
    return Result({"wrote": out}, f"Wrote {out}.")


def _records(records: "Sequence[Document]") -> str:
    rows = [
        [f"{value:%F %R} UTC" if isinstance(value, datetime) else value for _, value in record]
        for record in records
    ]
    return columns([name.replace("_", " ") for name, _ in records[0]], rows)
