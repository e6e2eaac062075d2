"""Keep other sites and other machines out of a review."""

import secrets
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "labelmend-review"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Return whether only this machine can be meant by a host's name or address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Refuses the requests that do not come from the review's own page.

    Args:
        app: The application to guard.
        token: The secret that every request needs. Without one, a request must name a loopback
            host, since another site could otherwise point a name of its own at this machine.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (self._intercept(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a refusal or a redirection, or None if the request may pass."""
        if self.token:
            # Cookies ignore the port, so each of two reviews on one machine needs its own.
            cookie = f"{COOKIE}-{request.url.port}"
            if self._is_token(request.query_params.get("token", "")):
                response = RedirectResponse("./")
                response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
                return response
            if not self._is_token(request.cookies.get(cookie, "")):
                message = "Open the address that labelmend review has printed, with its token."
                return PlainTextResponse(message, 401)
        elif not is_loopback(request.url.hostname or ""):
            return PlainTextResponse("This review is served to localhost only.", 403)
        if request.method not in ("GET", "HEAD"):
            origin, host = request.headers.get("origin"), request.headers.get("host")
            if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
                return PlainTextResponse("Only the review's own page may write.", 403)
            # A form on another site cannot send this type, even in a browser that names no origin.
            if request.headers.get("content-type", "").partition(";")[0] != "application/json":
                return PlainTextResponse("The request must be JSON.", 415)
        return None

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.token.encode())
