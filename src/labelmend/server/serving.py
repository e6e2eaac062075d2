"""Serve a review until the process is interrupted."""

import gc
import secrets
import socket
from contextlib import suppress

import uvicorn

from labelmend.core.errors import InputError
from labelmend.report.items import apply_command
from labelmend.review.session import Progress, Session
from labelmend.review.settings import ReviewSettings
from labelmend.server.guard import is_loopback
from labelmend.server.routes import make_app

EVERY_ADDRESS = ("0.0.0.0", "::")


def token_for(host: str) -> str:
    """Return a new secret for a review that other machines can reach, and "" for any other."""
    return "" if is_loopback(host) else secrets.token_urlsafe(24)


def serve(settings: ReviewSettings) -> Progress:
    """Print the review's address, serve it, and return its progress once it is interrupted.

    Raises:
        InputError: The results cannot be used, or the address cannot be listened on.
    """
    token = token_for(settings.host)
    with _listen(settings.host, settings.port) as listener:
        session = Session(settings)
        run_settings = session.results.settings.model_copy(update={"out": settings.results})
        command = apply_command(run_settings, settings.results, settings.data)
        app = make_app(session, command, token)
        gc.freeze()  # A collection that visits every image of a large dataset would stall the page.
        host = socket.gethostname() if settings.host in EVERY_ADDRESS else settings.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        print(f"Review at {address}{f'?token={token}' if token else ''}", flush=True)
        print("Every decision is saved at once. Stop with Ctrl+C.", flush=True)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", log_config=None
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
        gc.unfreeze()
    return session.progress().model_copy(update={"command": command})


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror};"
            " choose another --port or --host"
        ) from error
    # Connections inherit this. Without it, a small response can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
