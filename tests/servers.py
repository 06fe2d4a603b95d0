"""Real servers on loopback: in a thread where that is enough, else the real command in a process."""

import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection

from prometheus_client.parser import text_string_to_metric_families

from nearvote.serving.core import Core
from nearvote.serving.http.infer import JSON_LENGTH
from nearvote.serving.settings import Ports, ServeOptions, named_directories
from nearvote.serving.worker import Worker

NEARVOTE = [sys.executable, "-m", "nearvote"]


def with_file_limit(size):
    """What to put before a command. A `preexec_fn` would fork this process, which gRPC's threads may not survive."""
    limit = f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    return [sys.executable, "-c", f"{limit}; os.execv(sys.argv[1], sys.argv[1:])"]


@contextmanager
def running(*directories, **options):
    """Yields the worker and its ports."""
    worker = Worker(Core(named_directories(list(map(str, directories))), ServeOptions(reload_seconds=0.02, **options)))
    ports, thread = worker.listen(Ports(0, 0)), threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker, ports
    finally:
        worker.stop()
        thread.join()
        worker.close()


@contextmanager
def serving(*directories, **options):
    """Yields the gRPC address."""
    with running(*directories, **options) as (_, ports):
        yield f"127.0.0.1:{ports.grpc}"


@contextmanager
def serving_both(*directories, **options):
    """Yields the gRPC address and the HTTP address."""
    with running(*directories, http_port=0, **options) as (_, ports):
        yield f"127.0.0.1:{ports.grpc}", f"127.0.0.1:{ports.http}"


def call_http(address, path, body=None, headers=(), tls=None, method=None):
    """One request on a new connection. Returns the status and the decoded JSON."""
    connection = HTTPSConnection(address, timeout=30, context=tls) if tls else HTTPConnection(address, timeout=30)
    with closing(connection):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        given = {"Content-Type": "application/json"} | dict(headers)
        connection.request(method or ("GET" if body is None else "POST"), path, data, given)
        response = connection.getresponse()
        return response.status, json.loads(response.read(int(response.getheader(JSON_LENGTH, 0)) or None))


class ServerProcess:
    def __init__(self, *arguments, **popen):
        command = [*NEARVOTE, "serve", "--port", "0", "--reload-seconds", "0.02", *map(str, arguments)]
        self.process, self.lines = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen), []
        self._reader = threading.Thread(target=lambda: [self.lines.append(line) for line in self.process.stderr])
        self._reader.start()

    def __enter__(self):
        eventually(lambda: self.events("serving") or self.process.poll() is not None, seconds=120)
        assert self.events("serving"), self.lines
        self.address, self.metrics_port = (self.events("serving")[0][key] for key in ("address", "metrics_port"))
        self.http_address = self.events("serving")[0].get("http_address")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
        self._reader.join()

    def events(self, name):
        return [entry for line in self.lines[:] if line[0] == "{" and (entry := json.loads(line))["event"] == name]

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            samples = [
                each for family in text_string_to_metric_families(page.read().decode()) for each in family.samples
            ]
        return sum(
            each.value for each in samples if each.name == f"nearvote_{name}" and labels.items() <= each.labels.items()
        )


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def steady_load(call, threads=3):
    """Repeats `call` in the background, for two minutes at most. Yields the results and the errors."""
    results, errors, done, deadline = [], [], threading.Event(), time.monotonic() + 120

    def repeat():
        while not done.wait(0.001) and time.monotonic() < deadline:
            try:
                results.append(call())
            except Exception as error:
                errors.append(error)

    callers = [threading.Thread(target=repeat) for _ in range(threads)]
    for caller in callers:
        caller.start()
    try:
        yield results, errors
    finally:
        done.set()
        for caller in callers:
            caller.join()
