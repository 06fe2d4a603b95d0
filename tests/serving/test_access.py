"""Without the right token or certificate there is no prediction and no metadata, on either protocol."""

import json
import ssl

import grpc
import pytest
import trustme

from nearvote.fields import validated
from nearvote.serving.grpc.open_inference import INFERENCE
from nearvote.serving.settings import ServeOptions
from nearvote_client import Client, InvalidInputError, Tls, UnauthenticatedError, UnavailableError
from nearvote_client.wire import SERVICE
from samples import ABALONE_ROWS
from servers import ServerProcess, call_http, eventually, free_port, serving, serving_both, steady_load

GUARDED = [
    *(f"/{SERVICE}/{name}" for name in ("Predict", "PredictStream", "GetModel")),
    *(f"/{INFERENCE}/{name}" for name in ("ModelInfer", "ModelMetadata", "ModelReady", "ServerMetadata")),
    *(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo" for version in ("v1", "v1alpha")),
]
HEALTH = "/grpc.health.v1.Health/Check"


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbf# ours\r\nfirst-s3cret billing\r\nsecond-s3cret\r\n")
    return tmp_path / "tokens"


@pytest.fixture
def pem(tmp_path):
    ours, theirs = trustme.CA(), trustme.CA()
    files = {"ca": ours.cert_pem, "other-ca": theirs.cert_pem}
    issued = {
        "server": ours.issue_cert("127.0.0.1"),
        "client": ours.issue_cert("app", common_name="app"),
        "stranger": theirs.issue_cert("app"),
    }
    for name, leaf in issued.items():
        files |= {name: leaf.cert_chain_pems[0], f"{name}-key": leaf.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
    return {name: tmp_path / name for name in files}


def codes(address, methods, metadata=()):
    with grpc.insecure_channel(address) as channel:
        return {channel.unary_unary(method).future(b"", metadata=metadata, timeout=9).code() for method in methods}


@pytest.mark.parametrize("header", [None, "", "Bearer ", "Bearer first-s3cre", "Basic first-s3cret", "Bearer billing"])
def test_a_wrong_token_gets_only_health(abalone, tokens, header):
    with serving(abalone, token_file=tokens) as address:
        assert codes(address, GUARDED, [] if header is None else [("authorization", header)]) == {
            grpc.StatusCode.UNAUTHENTICATED
        }
        assert codes(address, [HEALTH, f"/{INFERENCE}/ServerReady"]) == {grpc.StatusCode.OK}


def test_the_logs_name_the_caller_but_no_token_and_no_value(abalone, tokens, tmp_path):
    audit, row = tmp_path / "audit.jsonl", [0.424242, *ABALONE_ROWS[0, 1:]]
    with ServerProcess(abalone, "--token-file", tokens, "--audit-log", audit, "--log-calls") as server:
        with Client(server.address, token_file=tokens) as client:
            answer = client.predict([row])
            with pytest.raises(InvalidInputError, match="424242"):
                client.predict([["x424242", *row[1:]]])
        with Client(server.address, token="second-s3cret") as client:
            client.predict([row])
        with Client(server.address, token="wrong-s3cret") as client, pytest.raises(UnauthenticatedError):
            client.predict([row])
    first, second = map(json.loads, audit.read_text().splitlines())
    assert (first["caller"], first["version"], first["answers"]) == ("billing", answer.version, answer.labels)
    assert second["caller"] == "token on line 3"
    assert [each["code"] for each in server.events("call")] == ["OK", "INVALID_ARGUMENT", "OK", "UNAUTHENTICATED"]
    assert server.events("call")[0]["request_id"] == first["request_id"]
    written = "".join(server.lines) + audit.read_text()
    assert "s3cret" not in written
    assert "424242" not in written
    assert audit.stat().st_mode & 0o077 == 0


def test_mutual_tls(abalone, pem, tmp_path):
    health_port, audit = free_port(), tmp_path / "audit"
    tls = {"tls_cert": pem["server"], "tls_key": pem["server-key"], "tls_client_ca": pem["ca"]}
    with serving(abalone, health_port=health_port, audit_log=audit, **tls) as address:
        with Client(address, tls=Tls(pem["ca"], pem["client"], pem["client-key"])) as client:
            assert len(client.predict(ABALONE_ROWS[:2])) == 2
        wrong = (
            None,
            Tls(pem["ca"]),
            Tls(pem["ca"], pem["stranger"], pem["stranger-key"]),
            Tls(pem["other-ca"], pem["client"], pem["client-key"]),
        )
        for credentials in wrong:
            with Client(address, tls=credentials) as client, pytest.raises(UnavailableError):
                client.get_model()
        assert codes(f"127.0.0.1:{health_port}", GUARDED) == {grpc.StatusCode.UNAUTHENTICATED}
        assert codes(f"127.0.0.1:{health_port}", [HEALTH]) == {grpc.StatusCode.OK}
    assert json.loads(audit.read_text())["caller"] == "app"


def test_tls_with_a_token(abalone, pem, tokens):
    with serving(abalone, tls_cert=pem["server"], tls_key=pem["server-key"], token_file=tokens) as address:
        with Client(address, tls=Tls(pem["ca"]), token="first-s3cret") as client:
            assert client.get_model().name == "abalone"
        with Client(address, tls=Tls(pem["ca"])) as client, pytest.raises(UnauthenticatedError):
            client.get_model()


def test_http_needs_the_same_token_and_certificate(abalone, pem, tokens):
    tls = {"tls_cert": pem["server"], "tls_key": pem["server-key"], "tls_client_ca": pem["ca"]}
    context, body = ssl.create_default_context(cafile=pem["ca"]), {"rows": ABALONE_ROWS[:1].tolist()}
    with serving_both(abalone, token_file=tokens, **tls) as (_, address):
        with pytest.raises(OSError):
            call_http(address, "/health", tls=context)
        context.load_cert_chain(pem["client"], pem["client-key"])
        guarded = {"/v1/predict": body, "/v2/models/abalone/infer": body, "/v1/models": None, "/openapi.json": None}
        for path, sent in guarded.items():
            for headers in ({}, {"Authorization": "Bearer first-s3cre"}):
                assert call_http(address, path, sent, headers, context)[0] == 401
        assert call_http(address, "/health", tls=context)[0] == 200
        assert call_http(address, "/v1/predict", body, {"Authorization": "Bearer first-s3cret"}, context)[0] == 200


def test_tokens_and_certificates_rotate_under_load_in_every_worker(abalone, tokens, tmp_path):
    old, new = trustme.CA(), trustme.CA()
    certificate, key, trusted = (tmp_path / name for name in ("certificate", "key", "trusted"))
    trusted.write_bytes(old.cert_pem.bytes() + new.cert_pem.bytes())
    token = "first-s3cret"

    def install(authority):
        leaf = authority.issue_cert("127.0.0.1")
        certificate.write_bytes(leaf.cert_chain_pems[0].bytes())
        key.write_bytes(leaf.private_key_pem.bytes())

    def replace_tokens(text):
        before = len(server.events("tokens reloaded"))
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(tokens)
        eventually(lambda: len(server.events("tokens reloaded")) == before + 2)

    def call_both():
        """On new connections, so that each call has a handshake and may reach either worker."""
        used, context = token, ssl.create_default_context(cafile=trusted)
        with Client(server.address, tls=Tls(trusted), token=used) as client:
            client.predict(ABALONE_ROWS[:1])
        assert call_http(server.http_address, "/v1/model", None, {"Authorization": f"Bearer {used}"}, context)[0] == 200
        return used

    install(old)
    access = ("--token-file", tokens, "--tls-cert", certificate, "--tls-key", key)
    with ServerProcess(abalone, "--workers", 2, "--http-port", 0, *access) as server:
        with steady_load(call_both) as (used, errors):
            eventually(lambda: len(used) > 10 or errors)
            replace_tokens("first-s3cret\nnew-s3cret\n")
            token = "new-s3cret"
            install(new)
            eventually(lambda: len(server.events("certificate reloaded")) == 2)
            eventually(lambda: used[-30:] == [token] * 30 or errors)
            replace_tokens("new-s3cret\n")
        assert errors == []
        trusted.write_bytes(new.cert_pem.bytes())
        for _ in range(10):
            call_both()
        token = "first-s3cret"
        for _ in range(10):
            with pytest.raises(UnauthenticatedError):
                call_both()


def test_unusable_credentials_stop_the_start(abalone, pem, tmp_path):
    (tmp_path / "empty").write_text("\n")
    for options, said in (
        ({"token_file": tmp_path / "empty"}, "no token"),
        ({"tls_cert": pem["server"], "tls_key": pem["client-key"]}, "TLS files"),
    ):
        with pytest.raises(InvalidInputError, match=said), serving(abalone, **options):
            pass


def test_beyond_loopback_needs_authentication_or_consent(pem, tokens):
    """Only options are built here; nothing is bound."""
    tls = {"tls_cert": pem["server"], "tls_key": pem["server-key"]}
    for options in ({"host": "0.0.0.0"}, {"host": "::"}, {"host": "0.0.0.0", **tls}):
        with pytest.raises(InvalidInputError, match="--allow-anonymous"):
            validated(ServeOptions, options)
    for options in ({"token_file": tokens}, {"tls_client_ca": pem["ca"], **tls}, {"allow_anonymous": True}):
        assert validated(ServeOptions, {"host": "0.0.0.0", **options}).metrics_host == "127.0.0.1"
    assert ServeOptions().host == "127.0.0.1"


def test_the_client_keeps_a_token_off_the_open_network():
    """A client connects on its first call, and none is made."""
    with pytest.raises(InvalidInputError, match="clear text"):
        Client("localhost:1,models.invalid:50051", token="t")
    for options in ({"tls": Tls()}, {"allow_cleartext_token": True}):
        Client("models.invalid:50051", token="t", **options).close()
