"""The wrapper that people write around scikit-learn, without logs: `fastapi_server.py MODEL PORT`."""

import sys

import joblib
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

application, pipeline = FastAPI(), joblib.load(sys.argv[1])


class Rows(BaseModel):
    rows: list[list[float]]


@application.post("/v1/predict")
async def predict(request: Rows) -> dict[str, list[int]]:
    return {"predictions": pipeline.predict(request.rows).tolist()}


if __name__ == "__main__":
    uvicorn.run(application, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
