"""Signing in and out, and the little that is served to anyone."""

from fastapi import Request, Response

from suffice_common.errors import NotFound, Unauthenticated
from suffice_coordinator.access import Role
from suffice_coordinator.api.guard import Coordinator
from suffice_coordinator.console.guard import Form, pages_for, set_key
from suffice_coordinator.console.pages import ROOT, go_to, page, stylesheet
from suffice_coordinator.console.sessions import new_key

ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    '<rect width="32" height="32" rx="7" fill="#1f5fa8"/><path d="M22 9H10l7 7-7 7h12" fill="none" '
    'stroke="#fff" stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/></svg>'
)

door, anyone, last = pages_for(None, prefix=""), pages_for(None), pages_for(Role.VIEWER)


@door.get("/")
@door.get(ROOT)
@door.get(f"{ROOT}/")
def home() -> Response:
    return go_to("/studies")


@anyone.get("/console.css")
def style() -> Response:
    return Response(stylesheet(), media_type="text/css")


@anyone.get("/icon.svg")
def icon() -> Response:
    return Response(ICON, media_type="image/svg+xml")


@anyone.get("/sign-in")
def sign_in_form(request: Request, then: str = "") -> Response:
    if request.state.key:
        return page(request, "sign_in", then=then)
    request.state.key = new_key()  # of no session: it only ties the form to this browser
    response = page(request, "sign_in", then=then)
    set_key(request, response, request.state.key)
    return response


@anyone.post("/sign-in")
def sign_in(request: Request, service: Coordinator, form: Form) -> Response:
    then = form.get("then", "")
    secret, sessions = form.get("token", "").strip(), request.app.state.sessions
    try:
        request.state.caller = caller = service.tokens.authenticate(secret)
    except Unauthenticated:
        wrong = Unauthenticated("that token is unknown, revoked or expired. Ask an admin for one.")
        return page(request, "sign_in", wrong, then=then)
    request.app.state.rate.take(caller.name)
    sessions.end(request.state.key)
    response = go_to(then) if then.startswith("/") else home()
    set_key(request, response, sessions.start(caller.name, secret))
    return response


@anyone.post("/sign-out")
def sign_out(request: Request) -> Response:
    request.app.state.sessions.end(request.state.key)
    return go_to("/sign-in")


@last.get("/{path:path}")
def nothing() -> Response:
    raise NotFound("there is no such page. Use the links above.")
