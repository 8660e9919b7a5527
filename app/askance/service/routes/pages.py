"""The routes that only describe: the model, health, metrics and the API's documentation."""

from collections.abc import Callable
from importlib.metadata import version as installed
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException

from askance.engine.engine import Engine
from askance.model.description import describe
from askance.service.problems import Problem
from askance.service.routes.inference import layout_of
from askance.service.routes.openapi import openapi


def pages(
    engine: Callable[[], Engine],
    require_model: Callable[[str, str | None], None],
    metrics: Callable[[], bytes],
) -> FastAPI:
    app = FastAPIOffline(
        title="Askance", redoc_url=None, static_url="/docs/static", redirect_slashes=False
    )
    app.openapi = lambda: openapi(engine().model)  # type: ignore[method-assign]

    @app.get("/v1/model")
    async def model() -> Response:
        return JSONResponse({**describe(engine().model), "policy": engine().heading.policy})

    @app.get("/metrics")
    async def scrape() -> Response:
        return Response(metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    # Connections are accepted only after warm-up, and an outage of history only degrades answers,
    # so whatever is alive is ready.
    @app.api_route("/healthz", methods=["GET", "HEAD"])
    @app.api_route("/readyz", methods=["GET", "HEAD"])
    async def health() -> Response:
        return JSONResponse({"status": "ok"})

    @app.get("/v2/health/live")
    @app.get("/v2/health/ready")
    async def protocol_health(request: Request) -> Response:
        return JSONResponse({request.url.path.rpartition("/")[2]: True})

    @app.get("/v2")
    @app.get("/v2/")
    async def server() -> Response:
        return JSONResponse({"name": "askance", "version": installed("askance"), "extensions": []})

    async def protocol_model(request: Request) -> Response:
        name = request.path_params["name"]
        require_model(name, request.path_params.get("version"))
        if request.url.path.endswith(f"/{request.path_params.get('version', name)}/ready"):
            return JSONResponse({"name": name, "ready": True})
        return JSONResponse(layout_of(engine().model).metadata(name))

    for version in ("", "/versions/{version}"):
        for ending in ("", "/ready"):
            app.add_route(f"/v2/models/{{name}}{version}{ending}", protocol_model)

    @app.exception_handler(Problem)
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: Any) -> Response:
        headers = None
        if isinstance(error, HTTPException):
            hint = "see /docs for the routes" if error.status_code == 404 else "use GET"
            error, headers = Problem(error.status_code, hint), error.headers
        body, media_type = error.document(request.url.path)
        return Response(body, error.status, headers, media_type.decode())

    return app
