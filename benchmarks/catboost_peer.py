"""CatBoost behind FastAPI, as quick as we could make it: no validation, no metrics and no monitoring."""

import os
import socket
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import uvicorn
from catboost import CatBoostClassifier
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

DATE = "opened"  # the one column of dates among the benchmark's tables


def with_date_as_numbers(row: Mapping[str, Any]) -> Mapping[str, Any]:
    if DATE not in row:
        return row
    moment = datetime.fromisoformat(row[DATE])
    return {**row, DATE: moment.toordinal(), "weekday": moment.weekday(), "hour": moment.hour}


def make_app() -> FastAPI:
    """It serves the model in the file PEER_MODEL, to callers that send the header in PEER_AUTHORIZATION."""
    app, model = FastAPI(), CatBoostClassifier().load_model(os.environ["PEER_MODEL"])
    columns, classes = model.feature_names_, model.classes_.tolist()
    authorization = os.environ["PEER_AUTHORIZATION"]

    @app.post("/classify")
    async def classify(request: Request) -> JSONResponse:  # a plain `def` would cost a hop to a thread
        if request.headers.get("authorization") != authorization:
            raise HTTPException(401)
        rows = map(with_date_as_numbers, (await request.json())["rows"])
        scores = model.predict_proba([[row[name] for name in columns] for row in rows], thread_count=1)
        answers = [
            {"label": classes[own.index(max(own))], "probability": max(own)} for own in scores.tolist()
        ]
        return JSONResponse({"rows": answers})

    return app


def serve(port: int) -> None:
    """Run one worker. Each has a socket of its own on the port, so that Linux spreads the connections.

    Of the workers that uvicorn starts on one socket, the first to wake often takes nearly all of them.
    """
    extras = dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
    config = uvicorn.Config(make_app(), loop="uvloop", http="httptools", **extras)
    uvicorn.Server(config).run([socket.create_server(("127.0.0.1", port), reuse_port=True)])


if __name__ == "__main__":
    serve(int(sys.argv[1]))
