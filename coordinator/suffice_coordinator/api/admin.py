"""The routes that need an admin's token."""

from http import HTTPStatus
from typing import Annotated

from fastapi import Body, Query
from fastapi.responses import StreamingResponse

from suffice_common.audit import Head
from suffice_coordinator.access import (
    InvitationRequest,
    IssuedInvitation,
    IssuedToken,
    Role,
    TokenRequest,
)
from suffice_coordinator.api import examples
from suffice_coordinator.api.guard import Caller, Coordinator, router_for
from suffice_coordinator.listings import InvitationList, MemberList, RecordList, TokenList

router = router_for(Role.ADMIN)


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@router.post("/tokens", tags=["tokens"], status_code=HTTPStatus.CREATED)
def issue_token(
    service: Coordinator,
    caller: Caller,
    request: Annotated[TokenRequest, Body(openapi_examples=examples.TOKENS)],
) -> IssuedToken:
    """A new token. An earlier one of the same name stops working."""
    return service.admin.issue_token(request, caller.actor)


@router.get("/tokens", tags=["tokens"])
def list_tokens(service: Coordinator) -> TokenList:
    """Every token's name, role and dates."""
    return TokenList(tokens=service.admin.tokens())


@router.delete("/tokens/{name}", tags=["tokens"], status_code=HTTPStatus.NO_CONTENT)
def revoke_token(service: Coordinator, caller: Caller, name: str) -> None:
    """End a token at once."""
    service.admin.revoke_token(name, caller.actor)


@router.post("/invitations", tags=["invitations"], status_code=HTTPStatus.CREATED)
def invite(
    service: Coordinator,
    caller: Caller,
    request: Annotated[InvitationRequest, Body(openapi_examples=examples.INVITATIONS)],
) -> IssuedInvitation:
    """An invitation with which one peer can join, once."""
    return service.admin.invite(request, caller.actor)


@router.get("/invitations", tags=["invitations"])
def list_invitations(service: Coordinator) -> InvitationList:
    """Invitations, newest first."""
    return InvitationList(invitations=service.admin.invitations())


@router.delete("/invitations/{id}", tags=["invitations"], status_code=HTTPStatus.NO_CONTENT)
def revoke_invitation(service: Coordinator, caller: Caller, id: str) -> None:
    """End an invitation that has not been used."""
    service.admin.revoke_invitation(id, caller.actor)


@router.get("/members", tags=["peers"])
def list_members(service: Coordinator) -> MemberList:
    """Every peer on record, with its certificate's end. No peer is asked."""
    return MemberList(members=service.admin.members())


@router.delete("/peers/{name}", tags=["peers"], status_code=HTTPStatus.NO_CONTENT)
def revoke_peer(service: Coordinator, caller: Caller, name: str) -> None:
    """Revoke a peer's certificates at once. Its running studies fail."""
    service.admin.revoke_peer(name, caller.actor)


@router.delete("/studies/{study_id}", tags=["studies"], status_code=HTTPStatus.NO_CONTENT)
def delete_study(service: Coordinator, caller: Caller, study_id: str) -> None:
    """Delete a finished study, its releases and its model. Ledgers and audit logs keep theirs."""
    service.delete(study_id, by=caller.actor)


@router.get("/audit", tags=["audit"])
def list_audit_records(
    service: Coordinator,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    before: Annotated[int | None, Query(ge=1, lt=1 << 31)] = None,
) -> RecordList:
    """Who did what, newest first."""
    records = service.admin.audit_records(limit, before)
    last = records[-1].number if records else 1
    return RecordList(records=records, next=last if last > 1 else None)


@router.get("/audit/verify", tags=["audit"])
def verify_audit_log(service: Coordinator) -> Head:
    """Check the whole chain. Note the hash elsewhere, to notice a later rewrite."""
    return service.admin.verify_audit()


@router.get("/audit/export", tags=["audit"], response_class=JsonLines)
def export_audit_log(service: Coordinator) -> JsonLines:
    """The whole log, oldest first, one record a line."""
    return JsonLines(f"{line}\n" for line in service.admin.audit_lines())
