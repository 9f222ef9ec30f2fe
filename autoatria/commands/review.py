"""The `review` command."""

import secrets
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import waitress
from pydantic import Field

from autoatria import console
from autoatria.errors import UserError
from autoatria.outputs.ledger import Ledger
from autoatria.outputs.overview import write_results
from autoatria.outputs.server import MAX_REQUEST_BYTES, review_app
from autoatria.ownership import holds_cases
from autoatria.storage import Record


class ReviewSettings(Record):
    # Zero takes a free one.
    port: Annotated[int, Field(ge=0, le=65535)] = 0


def review_folder(output: Path, settings: ReviewSettings) -> None:
    if not holds_cases(output):
        raise UserError(output, "it holds no results", "Give the folder that predict or mesh wrote to.")
    Ledger(output).upgrade()
    # An earlier run may have been killed between a decision and the table.
    cases = console.counted(len(write_results(output)), "case")
    token = secrets.token_urlsafe(24)
    app = review_app(output, token)
    try:
        server = waitress.create_server(
            app, host="127.0.0.1", port=settings.port, max_request_body_size=MAX_REQUEST_BYTES
        )
    except OSError as error:
        raise UserError(f"port={settings.port}", str(error.strerror), "Give another port, or none.") from error
    console.say(f"Review {cases} at http://127.0.0.1:{server.effective_port}/{token}/")
    console.say("Each decision is saved at once. Ctrl+C ends the review.")
    _serve(server)
    reviews = Counter(state.review for state in write_results(output) if state.fingerprint)
    console.say(f"{reviews['accepted']} accepted, {reviews['rejected']} rejected, {reviews['']} undecided.")


def _serve(server: Any) -> None:
    """It returns at Ctrl+C."""
    try:
        server.run()
    finally:
        server.close()
