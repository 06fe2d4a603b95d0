"""KServe's gRPC servicer, without logs, and on loopback unlike its own launcher: `kserve_server.py MODEL PORT`."""

import asyncio
import logging
import sys

import joblib
from grpc import aio
from kserve import InferRequest, InferResponse, Model, ModelRepository
from kserve.protocol.dataplane import DataPlane
from kserve.protocol.grpc.grpc_predict_v2_pb2_grpc import add_GRPCInferenceServiceServicer_to_server
from kserve.protocol.grpc.servicer import InferenceServicer
from kserve.protocol.model_repository_extension import ModelRepositoryExtension
from kserve.utils.utils import get_predict_input, get_predict_response


class Pipeline(Model):
    def __init__(self) -> None:
        super().__init__("abalone")
        self.pipeline, self.ready = joblib.load(sys.argv[1]), True

    def predict(self, payload: InferRequest, headers: object = None) -> InferResponse:
        return get_predict_response(payload, self.pipeline.predict(get_predict_input(payload)), self.name)


async def main() -> None:
    logging.disable(logging.INFO)
    models, server = ModelRepository(), aio.server()
    models.update(Pipeline())
    servicer = InferenceServicer(DataPlane(models), ModelRepositoryExtension(models))
    add_GRPCInferenceServiceServicer_to_server(servicer, server)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[2]}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main())
