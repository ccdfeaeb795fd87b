"""MLflow's own web application, with one script added to its page. ``server`` runs it.

MLflow applies a shared view once, and loses its columns on a reload or on Back. Only a view in the
browser's local storage survives those. So ``keep_view.js`` stores the leaderboard's view there
before the page reads it, as the button "Override saved view" would.
"""

from importlib import resources
from pathlib import Path
from typing import Any

from mlflow.server import app as flask_app
from mlflow.server.fastapi_app import app

__all__ = ["app"]

_SCRIPT = resources.files(__package__).joinpath("keep_view.js").read_text("utf-8")


def _page() -> Any:
    page = Path(flask_app.static_folder, "index.html").read_text("utf-8")
    return page.replace("</head>", f"<script>{_SCRIPT}</script></head>", 1)


flask_app.view_functions["serve"] = _page
