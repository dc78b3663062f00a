"""Who may talk to a server of ours: anyone with its token or, if it has none, programs on its own machine."""

from __future__ import annotations

import base64
import hmac
import ipaddress
import json
import os
import re
import socket
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
TOKEN_VARIABLE = "ROADSIGHT_TOKEN"  # not an option, which every user of the machine could read

_TOKEN = re.compile(r"[!-~]{16,}")
_MAKE_TOKEN = f"export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"
_BACKLOG = 2048


def read_token() -> str | None:
    """Return $ROADSIGHT_TOKEN, if it is set. One that is too short is refused."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not _TOKEN.fullmatch(token):
        raise RoadsightError(f"{TOKEN_VARIABLE} needs 16 or more ASCII characters and no spaces; try: {_MAKE_TOKEN}")
    return token or None


def is_loopback(host: str | None) -> bool:
    """Whether a host name or address is reachable only from this machine."""
    try:
        return host == "localhost" or ipaddress.ip_address((host or "").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket. Port 0 is any free one."""
    if not (token or is_loopback(host)):
        raise RoadsightError(f"other machines could reach '{host}', so it needs a token; first run: {_MAKE_TOKEN}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = error.strerror.partition(" (while")[0] if error.strerror else error
        raise RoadsightError(f"cannot listen on port {port} of {host}: {cause}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its head
    return listener


def url_of(listener: socket.socket) -> str:
    """Where this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Guard:
    """ASGI middleware. The token comes as a bearer token or, from a browser's own prompt, as the password."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (refusal := self._refusal(scope)):
            return await self._app(scope, receive, send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close"})
        status, cause = refusal
        headers = [(b"content-type", b"application/json")]
        if status == 401:
            headers += [(b"www-authenticate", kind + b' realm="roadsight"') for kind in (b"Bearer", b"Basic")]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": json.dumps({"detail": cause}).encode()})

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if self._token:
            if not hmac.compare_digest(_offered_token(headers), self._token.encode()):
                return 401, "send this server's token, as the header 'Authorization: Bearer TOKEN'"
        elif not is_loopback((scope.get("client") or [None])[0]) or not _names_loopback(headers.get("host")):
            return 403, f"this server has no {TOKEN_VARIABLE}, so it answers only its own machine, as localhost"
        if scope.get("method") not in ("GET", "HEAD") and _is_from_another_site(headers):
            return 403, "pages of other sites may not send requests here"
        return None


def _offered_token(headers: dict[str, str]) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _names_loopback(host: str | None) -> bool:
    """A web page can point a name of its own at loopback, but its requests then carry that name."""
    try:
        return host is None or is_loopback(urlsplit(f"//{host}").hostname)
    except ValueError:
        return False


def _is_from_another_site(headers: dict[str, str]) -> bool:
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
