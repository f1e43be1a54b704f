"""CatBoost behind FastAPI, as quick as we could make it: no validation, no metrics and no monitoring."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any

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
