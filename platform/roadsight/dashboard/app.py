"""The web application, and its life from the cluster's start to its end."""

import logging
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from data_connectors.storage import Address, open_store
from roadsight.access import Guard
from roadsight.dashboard import form_pages, job_pages, model_pages
from roadsight.dashboard.control import Control
from roadsight.dashboard.run_index import NotFoundError, RunIndex
from roadsight.dashboard.site import Sources
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.registry.catalog import Registry
from roadsight.reports.pages import plotly_script
from roadsight.serving.running import running

_log = logging.getLogger(__name__)

_HEADERS = {
    # Plotly writes styles into the page.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@contextmanager
def open_dashboard(
    listener: socket.socket,
    token: str | None,
    runs: Address,
    registry: Address | None,
    address: str | None = None,
    use_ray: bool = True,
) -> Iterator[None]:
    """Serve the dashboard on `listener` for the length of the block."""
    if address and not use_ray:
        raise RoadsightError("an address needs Ray; leave out --no-ray")
    run_index, catalog = RunIndex(open_store(runs)), Registry(registry)
    control = Control(run_index, catalog.store.address)
    with ExitStack() as stack:
        if use_ray:
            from roadsight.cluster.jobs import open_jobs

            _log.info("Connecting to Ray")
            run_index.jobs = stack.enter_context(open_jobs(address))
            if run_index.jobs.ends_with_us:
                stack.callback(control.stop_all)
        if fault := run_index.fresh_view().fault:
            raise RoadsightError(fault)
        stack.enter_context(running(create_app(Sources(run_index, control, catalog), token), listener))
        yield


def create_app(sources: Sources, token: str | None) -> FastAPI:
    """Build the dashboard's application. With a `token`, every request needs it."""
    app = FastAPI(openapi_url=None)
    app.state.sources = sources
    for pages in (job_pages, form_pages, model_pages):
        app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("roadsight.dashboard", "static")]))

    @app.get("/plotly.js")
    def plotly(request: Request) -> Response:
        tag = {"ETag": f'"{version("plotly")}"'}
        if request.headers.get("if-none-match") == tag["ETag"]:
            return Response(None, 304, tag)
        return Response(plotly_script(), 200, tag, "text/javascript")

    @app.middleware("http")
    async def add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def refuse(request: Request, error: Exception) -> Response:
        status, cause = _explained(error)
        if request.method == "GET":
            return sources.page("refusal.html", status, view=sources.run_index.view(), cause=cause)
        return JSONResponse({"detail": cause.encode(errors="backslashreplace").decode()}, status)

    for kind in (*USER_ERRORS, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    app.add_middleware(Guard, token=token)
    return app


def _explained(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 400, "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    return 404 if isinstance(error, NotFoundError) else 400, str(error)
