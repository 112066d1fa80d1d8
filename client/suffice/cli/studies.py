"""`suffice peers` and `suffice study ...`: an analyst's commands, through the REST API."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from suffice.cli.output import replacing
from suffice.cli.remote import Result, columns, remote, say
from suffice_common.errors import InvalidRequest

if TYPE_CHECKING:
    from suffice.client import Client
    from suffice.documents import D
    from suffice.model import Model
    from suffice_common.study import Study
    from suffice_coordinator.predictions import Prediction
    from suffice_coordinator.status import StudyStatus

TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xls"

peers_app = typer.Typer()
app = typer.Typer(help="Check, train and follow studies at a coordinator.", no_args_is_help=True)

StudyFile = Annotated[Path, typer.Argument(help="The study, in JSON.")]
StudyId = Annotated[str, typer.Argument(metavar="ID", help="As `suffice study list` shows it.")]
Out = Annotated[Path | None, typer.Option(help="Save the model here.")]
Proportions = Annotated[
    Path | None, typer.Option(help="A table of each bag's class shares, for the supervision.")
]
Partial = Annotated[
    bool, typer.Option("--partial", help="If a peer is lacking, use the model of those at hand.")
]


@remote(peers_app, "peers", "peers bank")
def peers(
    client: "Client", name: Annotated[str | None, typer.Argument(help="By default, all.")] = None
) -> Result:
    """Show a coordinator's peers, with their columns and remaining budget."""
    found = [client.peer(name)] if name else client.peers()
    rows: list[tuple[object, ...]] = []
    for peer in found:
        for offer in peer.datasets:
            left = f"{offer.remaining_rho / offer.study_rho:.1f}" if offer.study_rho else 0
            rows.append((peer.name, peer.state, offer.name, left, ", ".join(offer.columns)))
        if not peer.datasets:
            rows.append((peer.name, peer.state, None, None, peer.failure and peer.failure.detail))
    header = "peer", "state", "dataset", "studies left", "columns"
    text = columns(header, rows, "There are no peers yet. Ask the operator to invite one.")
    return Result(found[0] if name else found, text)


@remote(app, "check", "study check study.json")
def check(client: "Client", study: StudyFile, proportions: Proportions = None) -> Result:
    """Show what a study would cost, or why it cannot run. Spends nothing."""
    forecast = client.check(_study(study, proportions))
    rows = [
        (name, f"{p.epsilon:.2f}" if p.epsilon else "exact", p.rows_needed, ", ".join(p.features))
        for name, p in forecast.peers.items()
    ]
    for warning in forecast.warnings:
        say(f"warning ({warning.code}): {warning.message}")
    verdict = "It can run" + (", once its owners approve." if forecast.needs_approval else ".")
    table = columns(("peer", "epsilon", "rows a class needs", "features"), rows)
    return Result(forecast, f"{table}\n{verdict}")


@remote(app, "train", "study train study.json --out model.json")
def train(
    client: "Client", study: StudyFile, out: Out = None, proportions: Proportions = None
) -> Result:
    """Run a study to its end. This spends privacy budget at every peer."""

    def trained() -> "Model":
        study_id = client.start(_study(study, proportions)).id
        say(f"started {study_id}. If you leave it runs on: see `suffice study wait` or `cancel`")
        return client.model(client.wait(study_id, say).id)

    return _deliver(client, trained, out, study, proportions)


@remote(app, "start", "study start study.json")
def start(client: "Client", study: StudyFile, proportions: Proportions = None) -> Result:
    """Start a study, and print its ID. This spends privacy budget at every peer."""
    status = client.start(_study(study, proportions))
    return Result(status, status.id)


@remote(app, "wait", "study wait ID --out model.json")
def wait(client: "Client", study_id: StudyId, out: Out = None) -> Result:
    """Follow a study to its end. If it fails, so does this command."""
    return _deliver(client, lambda: client.model(client.wait(study_id, say).id), out)


@remote(app, "list", "study list --state running")
def list_studies(
    client: "Client",
    state: Annotated[str | None, typer.Option(help="Such as running, succeeded or failed.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 50,
) -> Result:
    """List studies, newest first."""
    found = list(islice(client.studies(state), limit))
    return Result(found, _statuses(found))


@remote(app, "status", "study status ID --json")
def show_status(client: "Client", study_id: StudyId) -> Result:
    """Show a study's state, and its failure if it has failed."""
    status = client.status(study_id)
    if status.failure:
        say(f"it failed ({status.failure.code}): {status.failure.detail}")
    return Result(status, _statuses([status]))


@remote(app, "cancel", "study cancel ID")
def cancel(client: "Client", study_id: StudyId) -> Result:
    """Stop a study. Its unspent budget returns."""
    status = client.cancel(study_id)
    return Result(status, _statuses([status]))


@remote(app, "model", "study model ID --out model.json")
def fetch_model(client: "Client", study_id: StudyId, out: Out = None) -> Result:
    """Fetch a study's model. With --json, print the model file."""
    model = _saved(lambda: client.model(study_id), out)
    return Result(model.file, model.summary())


@remote(app, "refit", "study refit ID --peer bank --penalty 0.1 --out bank.json")
def refit(
    client: "Client",
    study_id: StudyId,
    changes: Annotated[
        Path | None, typer.Argument(help='A JSON file of changes, such as "supervision".')
    ] = None,
    penalty: Annotated[float | None, typer.Option(help="The strength of the ridge.")] = None,
    peer: Annotated[list[str] | None, typer.Option(help="One to keep. May be repeated.")] = None,
    feature: Annotated[list[str] | None, typer.Option(help="One to keep. May be repeated.")] = None,
    out: Out = None,
) -> Result:
    """Solve a study again from its stored releases. It costs no privacy and needs no peer."""
    from suffice.documents import document
    from suffice_common.study import Refit

    asked = document(Refit, changes or {}, penalty=penalty, peers=peer, features=feature)
    fields = {name: getattr(asked, name) for name in asked.model_fields_set}
    return _deliver(client, lambda: client.refit(study_id, **fields), out, changes)


@remote(app, "releases", "study releases ID bank rados")
def releases(
    client: "Client",
    study_id: StudyId,
    peer: Annotated[str | None, typer.Argument(help="Only this peer's tables.")] = None,
    name: Annotated[str | None, typer.Argument(help="Show this table's figures.")] = None,
) -> Result:
    """Show what left the peers, as named tables."""
    if peer and name:
        table = client.release(study_id, peer, name)
        figures = ([f"{c:.6g}" if isinstance(c, float) else c for c in row] for row in table.rows)
        return Result(table, columns(table.columns, figures, "It has no rows."))
    tables = [table for table in client.releases(study_id) if peer in (None, table.peer)]
    rows = [(t.peer, t.name, len(t.rows), f"{t.sigma:.3g}", t.description) for t in tables]
    header = "peer", "name", "rows", "noise", "what it holds"
    return Result(tables, columns(header, rows, f"Nothing has left {peer or 'any peer'}."))


@remote(app, "predict", "study predict ID rows.json --explain")
def predict(
    client: "Client",
    study_id: StudyId,
    rows: Annotated[Path, typer.Argument(help='A JSON file: {"rows": [{"income": 41000}]}.')],
    partial: Partial = False,
    explain: Annotated[bool, typer.Option("--explain", help="Give the main reasons.")] = False,
) -> Result:
    """Score rows at the coordinator, which sees them. `suffice predict` keeps them here."""
    from suffice_coordinator.predictions import Cases

    cases = _body(Cases, rows, "predict", partial=partial or None, explain=explain or None)
    return _scores(client.predict(study_id, **cases.model_dump()))


@remote(app, "combine", "study combine ID parts.json")
def combine(
    client: "Client",
    study_id: StudyId,
    parts: Annotated[Path, typer.Argument(help='A JSON file: {"parts": [...]}.')],
    partial: Partial = False,
) -> Result:
    """Add up, at the coordinator, the parts that peers scored on their own columns."""
    from suffice_coordinator.predictions import Parts

    body = _body(Parts, parts, "combine", partial=partial or None)
    return _scores(client.combine(study_id, **body.model_dump()))


@app.command(epilog="Example: suffice study schema > study.schema.json")
def schema() -> None:
    """Print the JSON Schema of a study file, for editors."""
    from suffice.documents import study_schema

    typer.echo(study_schema(), nl=False)


def _study(path: Path, proportions: Path | None) -> "Study":
    from suffice.documents import read_study

    return read_study(path, proportions)


def _body(kind: "type[D]", path: Path, command: str, **changes: object) -> "D":
    """A request from a JSON file. `command` does the same with tables, on this machine."""
    from suffice.documents import document

    try:
        return document(kind, path, **changes)
    except InvalidRequest:
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise
    raise InvalidRequest(
        f"{path} is a table, and this command takes JSON. Fetch the model with `suffice study "
        f"model ID --out model.json`, then run `suffice {command} model.json {path}`."
    )


def _saved(fetch: "Callable[[], Model]", out: Path | None, *inputs: Path | None) -> "Model":
    """`out` is opened first, so that no budget is spent on a model that cannot be saved."""
    if out is None:
        return fetch()
    with replacing(out, filter(None, inputs)) as file:
        model = fetch()
        file.write(model.to_json().encode())
    say(f"wrote {out}")
    return model


def _deliver(
    client: "Client", fetch: "Callable[[], Model]", out: Path | None, *inputs: Path | None
) -> Result:
    model = _saved(fetch, out, *inputs)
    assert model.study_id
    return Result(client.status(model.study_id), f"Study    {model.study_id}\n{model.summary()}")


def _statuses(found: "list[StudyStatus]") -> str:
    from suffice.client import doing

    rows = [
        (s.id, f"{s.created_at:%F %R}", s.study.label, ", ".join(s.study.peers), doing(s))
        for s in found
    ]
    header = "ID", "created (UTC)", "label", "peers", "state"
    return columns(header, rows, "There is no such study. Start one with `suffice study train`.")


def _scores(predictions: "list[Prediction]") -> Result:
    rows: list[dict[str, object]] = []
    for each in predictions:
        row: dict[str, object] = {"reference": each.reference} if each.reference else {}
        row["prediction"] = each.prediction
        row |= {f"p_{name}": f"{chance:.4f}" for name, chance in each.probabilities.items()}
        if each.reasons:
            row["reasons"] = ", ".join(f"{r.column} {r.effect:+.2f}" for r in each.reasons)
        rows.append(row)
    return Result(predictions, columns(list(rows[0]), [list(row.values()) for row in rows]))
