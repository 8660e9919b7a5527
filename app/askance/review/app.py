"""The console as an ASGI application: its pages, signing in, and what it says when it refuses."""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from askance.errors import AskanceError
from askance.review import actions, case, overview, queue
from askance.review.access import COOKIE, HEADERS
from askance.review.links import Filters
from askance.review.tickets import LIFETIME
from askance.review.visit import Anyone, Console, Form, SignedIn, Visit

router = APIRouter()


def application(console: Console) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.console = console
    for routes in (router, queue.router, case.router, actions.router, overview.router):
        app.include_router(routes)
    app.mount("/static", StaticFiles(packages=[("askance.review", "static")]))

    @app.middleware("http")
    async def guarded(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Any:
        response = await answer(request)
        response.headers.update(HEADERS)
        if request.url.path.startswith("/static/"):
            response.headers["Cache-Control"] = "no-cache"
        return response

    @app.exception_handler(AskanceError)
    @app.exception_handler(HTTPException)
    @app.exception_handler(RequestValidationError)
    @app.exception_handler(ValidationError)
    async def refused(request: Request, error: Exception) -> Response:
        status, text, headers = 400, "That address is not one of the console's.", None
        if isinstance(error, HTTPException):
            status, text, headers = error.status_code, error.detail, error.headers
        elif isinstance(error, AskanceError):
            status, text = 503, f"Try again in a moment: {error}."
        response = Visit(console, request, None, Filters()).page("refusal", status, text=text)
        response.headers.update(headers or {})
        return response

    return app


@router.api_route("/healthz", methods=["GET", "HEAD"])
async def health() -> Response:
    return JSONResponse({"status": "ok"})


@router.get("/sign-in")
def sign_in_page(visit: Anyone) -> Response:
    return visit.go("/") if visit.reviewer else visit.page("sign_in", refused=False)


@router.post("/sign-in")
async def sign_in(visit: Anyone, form: Form) -> Response:
    """On the event loop, so that attempts are counted one at a time."""
    request = visit.request
    session = visit.console.access.sign_in(request, form.get("key", ""), form.get("name", ""))
    if not session:
        return visit.page("sign_in", 403, refused=True)
    # Behind a proxy that ends TLS, only the browser knows that there is any.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = visit.go("/")
    response.set_cookie(COOKIE, session, LIFETIME, secure=secure, httponly=True, samesite="strict")
    return response


@router.post("/sign-out")
def sign_out(visit: SignedIn, _: Form) -> Response:
    assert visit.reviewer
    visit.console.access.sign_out(visit.reviewer)
    response = visit.go("/sign-in")
    response.delete_cookie(COOKIE)
    return response
