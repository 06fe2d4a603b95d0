"""The commands that run or ask a server."""

from typing import Annotated

import typer

from nearvote.cli.flags import with_options
from nearvote.cli.terminal import say
from nearvote.serving.settings import ServeOptions, named_directories

Models = Annotated[list[str], typer.Argument(metavar="DIR...", help="Model directories, each as DIR or NAME=DIR.")]


@with_options(ServeOptions)
def serve(models: Models, options: ServeOptions) -> None:
    from nearvote.serving.supervisor import serve

    serve(named_directories(models), options)


def health(address: Annotated[str, typer.Argument(help="A port without TLS.")] = "127.0.0.1:50051") -> None:
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    try:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=2)
        status = health_pb2.HealthCheckResponse.ServingStatus.Name(response.status)
    except grpc.RpcError as error:
        status = error.code().name
    say(status)
    raise typer.Exit(0 if status == "SERVING" else 1)
