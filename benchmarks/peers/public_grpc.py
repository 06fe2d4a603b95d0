"""nearvote's own handlers on the public `grpc.server`, to show what its transport buys: `public_grpc.py DIR PORT`.

Each thread of the server answers its own request, through a dispatcher of its own.
"""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

from nearvote.serving.core import Core
from nearvote.serving.dispatcher import Dispatcher
from nearvote.serving.grpc.prediction_service import PredictionService
from nearvote.serving.settings import ServeOptions
from nearvote_client.wire import SERVICE

core, per_thread = Core({"abalone": Path(sys.argv[1])}, ServeOptions()), threading.local()


class Exchange:
    """Both an `Exchange` and its `Call`."""

    method_name, identity, request_id = "Predict", "", ""
    is_health, is_wanted, reserved, waiting_since, state, outcome = False, True, 0, None, None, None

    def __init__(self, message: bytes, peer: str) -> None:
        self.call, self.peer, self.started = self, peer, time.perf_counter()
        self.message, self.size, self.wake = message, len(message), per_thread.woken.set

    def reply(self, outcome: Any) -> None:
        self.outcome = outcome

    fail = reply

    def hold(self) -> None:
        """The thread waits anyway."""

    release = hold


def answer(method: str, message: bytes, context: grpc.ServicerContext) -> Any:
    if not hasattr(per_thread, "service"):
        per_thread.dispatcher, per_thread.woken = Dispatcher(core), threading.Event()
        per_thread.service = PredictionService(core, per_thread.dispatcher)
    getattr(per_thread.service, method)(exchange := Exchange(message, context.peer()))
    while exchange.outcome is None:
        if not per_thread.dispatcher.has_work:
            per_thread.woken.wait()
            per_thread.woken.clear()
        per_thread.dispatcher.work()
    core.budget.release(exchange)
    return exchange.outcome


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    handlers = {
        "Predict": grpc.unary_unary_rpc_method_handler(lambda message, context: answer("predict", message, context)),
        "PredictStream": grpc.stream_stream_rpc_method_handler(
            lambda messages, context: (answer("predict_stream", message, context) for message in messages)
        ),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[2]}")
    gc.freeze()
    server.start()
    server.wait_for_termination()
