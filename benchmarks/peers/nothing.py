"""A `grpc.server` whose handlers send back what they get: `nothing.py PORT`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    handlers = {
        "Predict": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
        "PredictStream": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("nearvote.v1.PredictionService", handlers)])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    server.start()
    server.wait_for_termination()
