"""The HTTP side of the page: its files, and the routes as JSON."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from tdbg.errors import UsageError
from tdbg.ui.web import encoding, routes, static_files
from tdbg.ui.web.desk import Desk

_MOST_BODY_BYTES = 10**6


def application(desk: Desk, token: str) -> Starlette:
    """Every path may have any prefix, for a proxy that leaves its own in place."""
    known, files = routes.all_routes(), static_files.served()
    page = (static_files.STATIC / "index.html").read_text("utf-8")

    async def index(request: Request) -> Response:
        return HTMLResponse(page.replace("$static", f"static/{token}"))

    async def static(request: Request) -> Response:
        if (file := files.get(request.path_params["name"])) is None:
            return Response("There is no such file.", 404)
        return Response(file[0], media_type=file[1])

    async def api(request: Request) -> Response:
        route = known.get(request.path_params["name"])
        if route is None or route.method != request.method:
            return Response("There is no such route.", 404)
        try:
            fields = await _fields(request)
            if not route.waits:  # The pool's threads may all be waiting for their turns.
                return _response(route.answer(desk, fields))
            return await run_in_threadpool(lambda: _response(route.answer(desk, fields)))
        except UsageError as error:
            # A browser logs any other status as an error of the page, which a typo is not.
            return _response({"error": str(error)}, {"x-tdbg-refused": "1"})

    return Starlette(
        routes=[
            Route("/{prefix:path}static/{token}/{name:path}", static),
            Route("/{prefix:path}api/{name:path}", api, methods=["GET", "POST"]),
            Route("/{prefix:path}", index),
        ]
    )


async def _fields(request: Request) -> dict[str, Any]:
    if request.method == "GET":
        return dict(request.query_params)
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_BODY_BYTES:
            raise UsageError("that request is longer than 1 MB.")
    try:
        fields = json.loads(body or b"{}")
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UsageError("a request's body must be a JSON object.")
    return fields


def _response(answer: Any, headers: dict[str, str] | None = None) -> Response:
    if not isinstance(answer, routes.Binary):
        return Response(encoding.for_page(answer), 200, headers, "application/json")
    if answer.file_name is not None:
        name = quote(answer.file_name, safe="", errors="replace")
        headers = {"content-disposition": f"attachment; filename*=UTF-8''{name}"}
    if isinstance(answer.content, bytes):
        return Response(answer.content, 200, headers, "application/octet-stream")
    return StreamingResponse(answer.content, 200, headers, "application/octet-stream")
