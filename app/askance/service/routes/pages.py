"""The routes that only describe: the model, health, metrics and the API's documentation."""

from collections.abc import Callable
from importlib.metadata import version as installed
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException

from askance.model.description import describe
from askance.service.model_files import Models
from askance.service.problems import Problem
from askance.service.routes.inference import Layout
from askance.service.routes.openapi import openapi


def require_model(models: Models, own_name: str, name: str, version: str | None) -> None:
    if name != own_name or version not in (None, models.live.served.model.version):
        raise Problem(404, f"no such model or version; this service has '{own_name}'")


def pages(models: Models, own_name: str, metrics: Callable[[], bytes]) -> FastAPI:
    app = FastAPI(title="Askance", redoc_url=None, redirect_slashes=False)
    app.openapi = lambda: openapi(models.live.served.model)  # type: ignore[method-assign]

    @app.get("/v1/model")
    async def model() -> Response:
        return JSONResponse(describe(models.live.served.model))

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
    async def server() -> Response:
        return JSONResponse({"name": "askance", "version": installed("askance"), "extensions": []})

    async def protocol_model(request: Request) -> Response:
        name = request.path_params["name"]
        require_model(models, own_name, name, request.path_params.get("version"))
        if request.url.path.endswith(f"/{request.path_params.get('version', name)}/ready"):
            return JSONResponse({"name": name, "ready": True})
        return JSONResponse(Layout(models.live.served.model).metadata(name))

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
