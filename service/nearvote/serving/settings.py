"""The options of `nearvote serve`. Each is also a `NEARVOTE_*` environment variable."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import FilePath, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from nearvote.fields import option
from nearvote_client.errors import InvalidInputError
from nearvote_client.protocol import is_loopback


class ServeOptions(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARVOTE_", env_ignore_empty=True, frozen=True)

    host: Annotated[
        str,
        option("Network", "Beyond loopback, set a token, mutual TLS or --allow-anonymous."),
    ] = "127.0.0.1"
    port: Annotated[int, option("Network", "0 picks a free port.", ge=0, le=65535)] = 50051
    http_port: Annotated[
        int | None, option("Network", "Also serve HTTP and JSON here. 0 picks a free port.", ge=0, le=65535)
    ] = None
    health_port: Annotated[
        int | None,
        option(
            "Network",
            "A second gRPC port for health probes, without TLS. Under TLS it answers only those.",
            ge=1,
            le=65535,
        ),
    ] = None

    allow_neighbors: Annotated[
        bool,
        option("Access", "Let callers see neighbours, which disclose training rows."),
    ] = False
    token_file: Annotated[
        FilePath | None,
        option("Access", "Require a bearer token: one per line, then its name."),
    ] = None
    tls_cert: Annotated[FilePath | None, option("Access", "The server's certificate chain, as PEM.")] = None
    tls_key: Annotated[FilePath | None, option("Access", "Its private key, as PEM.")] = None
    tls_client_ca: Annotated[
        FilePath | None, option("Access", "Require client certificates signed by this authority.")
    ] = None
    allowed_hosts: Annotated[
        str, option("Access", "Names, with commas, by which HTTP may be called without a token or TLS.")
    ] = ""
    allow_anonymous: Annotated[bool, option("Access", "Answer anyone who can reach a port beyond loopback.")] = False

    workers: Annotated[int, option("Capacity", "Processes that share the port and the index.", ge=1, le=256)] = 1
    search: Annotated[
        Literal["auto", "flat", "pruned", "quantized"], option("Capacity", "Force one of the exact searches.")
    ] = "auto"
    max_request_bytes: Annotated[int, option("Capacity", "Per message.", ge=2**18, le=2**30)] = 16 * 2**20
    max_rows: Annotated[int, option("Capacity", "Per message.", ge=256)] = 100_000
    max_calls: Annotated[int, option("Capacity", "Open calls and streams per worker; more are refused.", ge=1)] = 1024
    max_backlog: Annotated[
        float,
        option("Capacity", "Seconds of waiting work per worker; more is refused.", gt=0),
    ] = 2.0

    reload_seconds: Annotated[
        float, option("Life cycle", "How often to look for a new version, tokens or certificate.", gt=0)
    ] = 0.5
    drain_seconds: Annotated[
        float, option("Life cycle", "After SIGTERM, still take calls while balancers notice.", ge=0)
    ] = 0
    grace_seconds: Annotated[float, option("Life cycle", "Then wait this long at most for open calls.", ge=0)] = 20
    shadow: Annotated[
        str | None, option("Life cycle", "Also run [MODEL=]VERSION on live rows; export its agreement.")
    ] = None
    shadow_rate: Annotated[float, option("Life cycle", "The share of calls that the shadow sees.", gt=0, le=1)] = 0.1

    metrics_port: Annotated[int | None, option("Monitoring", "Serve Prometheus metrics here.", ge=0, le=65535)] = None
    metrics_host: Annotated[str, option("Monitoring", "Metrics have no authentication of their own.")] = "127.0.0.1"
    drift_rows: Annotated[
        int,
        option("Monitoring", "About how many recent rows drift is measured over.", ge=500),
    ] = 1000
    log_calls: Annotated[bool, option("Monitoring", "Log every call, not only failures.")] = False
    audit_log: Annotated[
        Path | None,
        option("Monitoring", "Append who asked and what was answered to this file."),
    ] = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        if not (is_loopback(self.host) or self.token_file or self.tls_client_ca or self.allow_anonymous):
            raise ValueError(
                f"--host {self.host} would let anyone on the network query the model; "
                "add --token-file or --tls-client-ca, or accept that with --allow-anonymous"
            )
        if self.shadow and self.metrics_port is None:
            raise ValueError("--shadow reports through metrics, so it needs --metrics-port")
        return self


class Ports(NamedTuple):
    grpc: int
    http: int | None = None


def named_directories(arguments: list[str]) -> dict[str, Path]:
    """From `DIR` or `NAME=DIR`. A model is named after its directory unless told otherwise."""
    directories: dict[str, Path] = {}
    for argument in arguments:
        name, path = "", argument
        if "=" in argument and not Path(argument).exists():
            name, _, path = argument.partition("=")
        name = name or Path(path).resolve().name
        if name in directories:
            raise InvalidInputError(f'two models are named "{name}"; name one yourself with NAME=DIR')
        directories[name] = Path(path)
    return directories


def address_of(host: str, port: int) -> str:
    host = host.strip("[]")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
