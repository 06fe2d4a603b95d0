"""The options of `nearvote serve`. Each is also a `NEARVOTE_*` environment variable."""

from pathlib import Path
from typing import Literal, Self

from pydantic import FilePath, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from nearvote.options import option
from nearvote_client.errors import InvalidInputError


class ServeOptions(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEARVOTE_", env_ignore_empty=True, frozen=True)

    host: str = option("127.0.0.1", "Network", "Beyond loopback, set a token, mutual TLS or --allow-anonymous.")
    port: int = option(50051, "Network", "0 picks a free port.", ge=0, le=65535)
    health_port: int | None = option(None, "Network", "A second port, without TLS, for health only.", ge=1, le=65535)

    allow_neighbors: bool = option(False, "Access", "Let callers see neighbours, which disclose training rows.")
    token_file: FilePath | None = option(None, "Access", "Require a bearer token: one per line, then its name.")
    tls_cert: FilePath | None = option(None, "Access", "The server's certificate chain, as PEM.")
    tls_key: FilePath | None = option(None, "Access", "Its private key, as PEM.")
    tls_client_ca: FilePath | None = option(None, "Access", "Require client certificates signed by this authority.")
    allow_anonymous: bool = option(False, "Access", "Answer anyone who can reach a port beyond loopback.")

    workers: int = option(1, "Capacity", "Processes that share the port and the index.", ge=1, le=256)
    search: Literal["auto", "flat", "pruned"] = option("auto", "Capacity", "Force one of the exact searches.")
    max_request_bytes: int = option(16 * 2**20, "Capacity", "Per message.", ge=2**18, le=2**30)
    max_rows: int = option(100_000, "Capacity", "Per message.", ge=256)
    max_calls: int = option(1024, "Capacity", "Open calls and streams per worker; more are refused.", ge=1)
    max_backlog: float = option(2.0, "Capacity", "Seconds of waiting work per worker; more is refused.", gt=0)

    reload_seconds: float = option(0.5, "Life cycle", "How often to look for a newly promoted version.", gt=0)
    drain_seconds: float = option(0, "Life cycle", "After SIGTERM, still take calls while balancers notice.", ge=0)
    grace_seconds: float = option(20, "Life cycle", "Then wait this long at most for open calls.", ge=0)
    shadow: str | None = option(None, "Life cycle", "Also run [MODEL=]VERSION on live rows; export its agreement.")
    shadow_rate: float = option(0.1, "Life cycle", "The share of calls that the shadow sees.", gt=0, le=1)

    metrics_port: int | None = option(None, "Monitoring", "Serve Prometheus metrics here.", ge=0, le=65535)
    metrics_host: str = option("127.0.0.1", "Monitoring", "Metrics have no authentication of their own.")
    drift_rows: int = option(1000, "Monitoring", "About how many recent rows drift is measured over.", ge=500)
    log_calls: bool = option(False, "Monitoring", "Log every call, not only failures.")
    audit_log: Path | None = option(None, "Monitoring", "Append who asked and what was answered to this file.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        from nearvote_client.connection import is_loopback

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


def named_directories(arguments: list[str]) -> dict[str, Path]:
    """From `DIR` or `NAME=DIR`. A model is named after its directory unless told otherwise."""
    directories: dict[str, Path] = {}
    for argument in arguments:
        name, _, path = (
            ("", "", argument) if Path(argument).exists() or "=" not in argument else argument.partition("=")
        )
        name = name or Path(path).resolve().name
        if name in directories:
            raise InvalidInputError(f'two models are named "{name}"; name one yourself with NAME=DIR')
        directories[name] = Path(path)
    return directories


def address_of(host: str, port: int) -> str:
    host = host.strip("[]")
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
