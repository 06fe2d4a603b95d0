"""What goes wrong around a server does not stop it, and its health tells the truth."""

import json
import os
import shutil
import signal
import subprocess

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import nearvote
from nearvote_client import Client, DeadlineExceededError, UnavailableError
from samples import ABALONE_ROWS, assert_same
from servers import NEARVOTE, ServerProcess, call_http, eventually, free_port, serving

ROW = ABALONE_ROWS[:1]
STATUS = health_pb2.HealthCheckResponse


def health_of(address):
    """The status of each service, or nothing if the server does not answer."""
    with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        listing = health_pb2_grpc.HealthStub(channel).List.future(health_pb2.HealthListRequest(), timeout=9)
        return {} if listing.exception() else {name: each.status for name, each in listing.result().statuses.items()}


def test_a_log_that_nobody_reads_loses_lines_and_counts_them(abalone):
    port = free_port()
    command = [*NEARVOTE, "serve", abalone, "--port", str(port), "--log-calls"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, Client(f"127.0.0.1:{port}") as client:
        try:
            eventually(lambda: health_of(f"127.0.0.1:{port}"), seconds=120)
            assert len(list(client.predict_stream([ROW] * 4000))) == 4000
            assert next(json.loads(line)["count"] for line in process.stderr if b"log lines dropped" in line) > 1000
            assert len(list(client.predict_stream([ROW] * 4000))) == 4000
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("workers", [1, 2])
def test_overwriting_the_served_files_changes_no_answer(abalone, tmp_path, workers):
    served, expected = shutil.copytree(abalone, tmp_path / "served"), nearvote.load(abalone).predict(ABALONE_ROWS)
    with ServerProcess(served, "--workers", workers) as server, Client(server.address) as client:
        for file in filter(os.path.isfile, served.rglob("*")):
            file.write_bytes(b"")  # as cp does before it writes
        assert_same(client.predict(ABALONE_ROWS), expected)
        shutil.copytree(abalone, served, dirs_exist_ok=True)
        assert_same(client.predict(ABALONE_ROWS), expected)
        assert server.events("worker died") == []


@pytest.mark.parametrize("workers", [1, 2])
def test_sighup_starts_a_new_audit_log(abalone, tmp_path, workers):
    audit = tmp_path / "audit"
    with ServerProcess(abalone, "--audit-log", audit, "--workers", workers) as server, Client(server.address) as client:
        audit.rename(tmp_path / "rotated")
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: client.predict(ROW) and audit.exists() and audit.read_text())
        assert server.events("worker died") == []
    assert server.process.returncode == 0


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="a file's size cannot be capped here")
def test_a_full_disk_tears_no_audit_record_and_shows_in_health(abalone, tmp_path):
    audit = tmp_path / "audit"
    with ServerProcess(abalone, "--audit-log", audit, "--http-port", 0) as server, Client(server.address) as client:
        client.predict(ROW)
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (audit.stat().st_size + 20, psutil.RLIM_INFINITY))
        with pytest.raises(UnavailableError, match="audit log"):
            client.predict(ROW)
        health = health_of(server.address)
        assert (health[""], health["live"]) == (STATUS.NOT_SERVING, STATUS.SERVING)
        assert call_http(server.http_address, "/health")[0] == 503
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        eventually(lambda: health_of(server.address)[""] == STATUS.SERVING)
        client.predict(ROW)
    events = [json.loads(line)["event"] for line in audit.read_text().splitlines()]
    assert events == ["answer", "audit log resumed", "answer"]


def test_a_frozen_replica_costs_one_deadline_and_is_used_again_once_it_answers(abalone):
    with (
        ServerProcess(abalone, "--log-calls") as first,
        serving(abalone) as second,
        Client([first.address, second], timeout=2) as client,
    ):
        eventually(lambda: client.predict(ROW) and first.events("call"))
        first.process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(DeadlineExceededError):
                for _ in range(50):
                    client.predict(ROW)
            assert all(client.predict(ROW) for _ in range(50))
        finally:
            first.process.send_signal(signal.SIGCONT)
        before = len(first.events("call"))
        eventually(lambda: client.predict(ROW) and len(first.events("call")) > before + 3)


def test_a_worker_that_cannot_start_is_tried_less_and_less_often(abalone, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("s3cret")
    with ServerProcess(abalone, "--workers", 2, "--token-file", tokens) as server:
        tokens.write_text("")
        os.kill(eventually(lambda: server.events("tokens not reloaded"))[0]["pid"], signal.SIGKILL)
        eventually(lambda: len(server.events("worker died")) == 2, seconds=90)
    assert [each["restart_seconds"] for each in server.events("worker died")[:2]] == [1, 2]
