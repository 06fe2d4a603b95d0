"""The main job from end to end, on the abalone table that ships with the package."""

import csv
import tempfile
import threading
from pathlib import Path

from nearvote.cli.summaries import show_results
from nearvote.cli.terminal import progress, say, section, show_table
from nearvote.options import TrainOptions
from nearvote.serving.settings import Ports, ServeOptions
from nearvote_client.client import Client

ABALONE = Path(__file__).parents[1] / "data" / "abalone.csv"


def demo() -> None:
    say("Training on abalone. The first run also compiles the search, which takes some seconds.")
    with tempfile.TemporaryDirectory(prefix="nearvote-demo-") as folder:
        with progress() as report:
            from nearvote.cli.cases import show_case
            from nearvote.commands.train import train
            from nearvote.serving.core import Core
            from nearvote.serving.worker import Worker

            result = train(ABALONE, TrainOptions(target="sex", show=["length", "rings"], out=Path(folder)), report)
        show_results(result)
        defaults = ServeOptions.model_construct(allow_neighbors=True)  # whatever the environment says
        worker = Worker(Core({"abalone": Path(folder)}, defaults))
        address = f"127.0.0.1:{worker.listen(Ports(0)).grpc}"
        server = threading.Thread(target=worker.run)
        server.start()
        try:
            with ABALONE.open() as file, Client(address) as client:
                rows = list(csv.DictReader(file))[:5]
                answer, case = client.predict(rows), client.predict(rows[-1], neighbors=5, explain=True)
        finally:
            worker.stop()
            server.join()
            worker.close()
    section(f"Predictions over gRPC from {address}")
    shares = [[f"{share:.0%}" for share in row] for row in answer.probabilities]
    body = (
        [r["length"], r["rings"], r["sex"], label, *p] for r, label, p in zip(rows, answer.labels, shares, strict=True)
    )
    show_table(["length", "rings", "actual", "prediction", *answer.classes], body, left=0)
    show_case("The last of them", rows[-1], case, "sex")
    section("Now with your own table: nearvote train TABLE --target COLUMN --out models/mine")
