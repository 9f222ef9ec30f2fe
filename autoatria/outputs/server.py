"""The review page of one output folder, as a web application that answers only its own user on this machine."""

import secrets
from pathlib import Path

from flask import Flask, Response, abort, request, send_file
from pydantic import ValidationError

from autoatria.errors import UserError, as_system_error
from autoatria.outputs.decisions import CaseState, Decision
from autoatria.outputs.entry import Entry, entry_path
from autoatria.outputs.overview import case_states, report_page, write_results
from autoatria.ownership import RECORDS_FOLDER
from autoatria.storage import locked

MAX_REQUEST_BYTES = 32_000
_PICTURE_TYPES = {("report", ".js"): "text/javascript", (RECORDS_FOLDER, ".jpg"): "image/jpeg"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def review_app(root: Path, token: str) -> Flask:
    """Every address starts with the token. A cookie would also go to every other server on this machine."""
    root = root.resolve()
    app = Flask(__name__, static_folder=None)
    # A site whose name has been made to lead here still sends that name as its Host.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)

    @app.before_request
    def check_token() -> None:
        given = request.path.split("/")[1]
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            abort(403, "Open the whole address that this run of autoatria review printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[dict[str, object], int]:
        return {"problem": str(error)}, 409

    @app.errorhandler(OSError)
    def explain_system(error: OSError) -> tuple[dict[str, object], int]:
        return {"problem": str(as_system_error(error))}, 500

    @app.get(f"/{token}/")
    def page() -> bytes:
        return report_page(case_states(root), takes_decisions=True)

    @app.get(f"/{token}/<folder>/<name>")
    def picture(folder: str, name: str) -> Response:
        path, kind = (root / folder / name), _PICTURE_TYPES.get((folder, Path(name).suffix))
        if not (kind and path.is_file() and path.resolve().is_relative_to(root)):
            abort(404)
        return send_file(path, kind)

    @app.post(f"/{token}/decisions")
    def decide() -> dict[str, object]:
        # Another site's form can't send this type.
        if not request.is_json:
            abort(415)
        try:
            decision = Decision.model_validate_json(request.get_data())
        except ValidationError:
            abort(400)
        return {"saved": True, "problem": _record(root, decision)}

    return app


def _record(root: Path, decision: Decision) -> str | None:
    """Store a decision and then bring the table up to date. Give the reason if only the first could be done."""
    if not (path := entry_path(root, decision.case)).exists():
        raise UserError(decision.case, "there is no such case", "Load the page again.")
    state = CaseState.of(root, Entry.load(path))
    if not state.fingerprint or state.fingerprint != decision.fingerprint:
        again = f"Run the same {state.entry.command} command again, then load" if not state.fingerprint else "Load"
        raise UserError(decision.case, "its mask is no longer the one that is shown", f"{again} the page again.")
    with locked(root / RECORDS_FOLDER / "review.lock"):
        decision.replace(comment=" ".join(decision.comment.split())).store(root)
    try:
        write_results(root)
    except OSError as error:
        # On Windows a spreadsheet locks the table for as long as it is open.
        return f"The decision is saved, and will reach results.csv with the next one. {as_system_error(error)}"
    return None
