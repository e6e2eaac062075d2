"""The review's HTTP interface. An image is asked for by its row, so no request can name a path."""

from collections.abc import Awaitable, Callable

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from labelmend.core.errors import InputError, LabelmendError
from labelmend.data.images import UnreadableImageError
from labelmend.review.decisions import ImageDecision
from labelmend.review.ordering import Pick
from labelmend.review.session import Progress, Session, Wish
from labelmend.server import content
from labelmend.server.guard import Guard


class Withdrawal(BaseModel):
    """A request to take a decision back."""

    image: str
    reviewer: str = ""


def make_app(session: Session, command: str, token: str) -> Starlette:
    """Return the application. `command` applies the decisions, and `token` is as for `Guard`."""
    page = content.page(session, command)

    def row_of(request: Request) -> int:
        row = request.path_params["row"]
        if not row.isdecimal() or len(row) > 12 or int(row) >= len(session.entries):
            raise HTTPException(404, f"The ranks go from 1 to {len(session.entries)}.")
        return int(row)

    def next_item(wish: Wish) -> object:
        pick = session.next(wish)
        return pick and content.item(session, pick)

    def withdraw(withdrawal: Withdrawal) -> None:
        session.withdraw(withdrawal.image, withdrawal.reviewer)

    def item(request: Request) -> Response:
        return JSONResponse(content.item(session, Pick(row_of(request))))

    def image(request: Request) -> Response:
        pixels, media_type = content.image(session, row_of(request))
        return Response(pixels, media_type=media_type)

    def decisions(request: Request) -> Response:
        return Response(session.decisions_file(), media_type="application/json")

    routes = [
        Route("/", lambda request: HTMLResponse(page)),
        Route("/images/{row}", image),
        Route("/api/items/{row}", item),
        Route("/api/progress", lambda request: JSONResponse(_sentences(session.progress()))),
        Route("/api/decisions.json", decisions),
        Route("/api/next", _taking(Wish, next_item), methods=["POST"]),
        Route("/api/save", _taking(ImageDecision, session.save), methods=["POST"]),
        Route("/api/withdraw", _taking(Withdrawal, withdraw), methods=["POST"]),
    ]
    failures = ValidationError, LabelmendError, OSError, UnreadableImageError
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, token=token)],
        exception_handlers=dict.fromkeys(failures, _explain),
    )


def _taking[Body: BaseModel](
    model: type[Body], handle: Callable[[Body], object]
) -> Callable[[Request], Awaitable[Response]]:
    """Return an endpoint that validates a JSON body, and answers with what `handle` returns."""

    async def endpoint(request: Request) -> Response:
        body = model.model_validate_json(await request.body())
        return JSONResponse(await run_in_threadpool(handle, body))

    return endpoint


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return PlainTextResponse(": ".join(map(str, [*fault["loc"], fault["msg"]])), 400)
    return PlainTextResponse(f"That failed: {error}", 400 if isinstance(error, InputError) else 500)


def _sentences(progress: Progress) -> list[str]:
    sentences = [f"{progress.reviewed} of {progress.images} reviewed"]
    if progress.recent:
        sentences.append(
            f"Wrong so far: {progress.wrong}. Among the last {len(progress.recent)} ranked images:"
            f" {sum(progress.recent)}."
        )
    return sentences + ([progress.remaining.sentence()] if progress.remaining else [])
