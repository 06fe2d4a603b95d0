"""The compose files and the Kubernetes manifests, against their own tools and against the command line."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import nearvote
from nearvote.cli.main import main
from nearvote.serving.settings import ServeOptions
from samples import ABALONE, customers


@pytest.fixture
def manifests(root):
    files = (root / "deploy/kubernetes").glob("*.yaml")
    return {each["kind"]: each for file in files for each in yaml.safe_load_all(file.read_text())}


@pytest.fixture
def options_of(root, monkeypatch):
    """The options that a server in the image has under these variables."""
    image = dict(re.findall(r"(NEARVOTE_\w+)=(\S+)", (root / "Dockerfile").read_text()))
    known = {f"NEARVOTE_{name.upper()}" for name in ServeOptions.model_fields}

    def options_of(variables):
        ours = {name: value for name, value in (image | variables).items() if name.startswith("NEARVOTE_")}
        assert ours.keys() <= known  # the server would ignore a misspelt one
        with monkeypatch.context() as patch:
            for name, value in ours.items():
                patch.setenv(name, __file__ if value.startswith("/") else value)  # a secret's file must exist
            return ServeOptions()

    return options_of


@pytest.fixture
def run(root, tmp_path, monkeypatch, capsys):
    """Runs a container's command with its mounts on this machine. Returns the exit code and the complaint."""
    mounts = {"/data/table": root / "service/nearvote/data/abalone.csv", "/models/default": tmp_path / "default"}

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["nearvote", *(str(mounts.get(each, each)) for each in arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


def pod_of(manifest):
    return manifest["spec"]["template"]["spec"]


def test_every_container_is_hardened_and_publishes_on_loopback_only(compose):
    for service in compose().values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_only_the_trainer_and_the_server_start_by_default(compose):
    assert {name for name, service in compose().items() if "profiles" not in service} == {"trainer", "server"}


@pytest.mark.parametrize("name", ["server", "replica-1", "replica-2"])
def test_a_server_waits_for_the_trainer_only_reads_models_and_has_time_to_stop(compose, options_of, name):
    service = compose()[name]
    options = options_of(service["environment"])
    assert service["depends_on"]["trainer"]["condition"] == "service_completed_successfully"
    assert [volume["read_only"] for volume in service["volumes"] if volume["target"] == "/models"] == [True]
    assert int(service["stop_grace_period"].removesuffix("s")) > options.drain_seconds + options.grace_seconds


def test_variables_choose_the_table_and_the_options(compose, root):
    trainer = compose(TABLE="my table.csv", TARGET="will churn", OPTIONS="--id 'customer no' --k 3")["trainer"]
    assert trainer["command"][2:4] == ["--target", "will churn"]
    assert trainer["command"][-4:] == ["--id", "customer no", "--k", "3"]
    assert [each["source"] for each in trainer["volumes"] if each["type"] == "bind"] == [str(root / "my table.csv")]


def test_the_tls_override_mounts_every_file_that_it_names(compose, options_of, tmp_path):
    server = compose("deploy/compose.tls.yml", SECRETS=str(tmp_path))["server"]
    options = options_of(server["environment"])
    assert options.token_file and options.tls_cert and not options.allow_anonymous
    named = {value for value in server["environment"].values() if value.startswith("/")}
    assert named == {secret["target"] for secret in server["secrets"]}


def test_the_command_line_accepts_every_command(compose, manifests, run):
    commands = {tuple(service["command"]) for service in compose().values() if "build" in service}
    commands |= {tuple(pod_of(manifests[kind])["containers"][0]["args"]) for kind in ("Job", "Deployment")}
    serve, train = sorted(commands)
    # With no model yet, a server that understood its arguments stops before it listens.
    code, complaint = run([*serve, "--port", "0"])
    assert code == 2 and complaint.startswith("nearvote: ") and "default" in complaint
    assert run(train)[0] == 0


def test_the_manifests_fit_the_kubernetes_schema(manifests):
    validate = pytest.importorskip("kubernetes_validate").validate
    assert manifests.keys() == {"Deployment", "Service", "HorizontalPodAutoscaler", "Job", "PersistentVolumeClaim"}
    for manifest in manifests.values():
        validate(manifest, "1.33", strict=True)


def test_the_deployment_agrees_with_the_options_that_it_sets(manifests, options_of):
    pod = pod_of(manifests["Deployment"])
    [server] = pod["containers"]
    options = options_of({each["name"]: each["value"] for each in server["env"]})
    assert options.token_file and not options.allow_anonymous
    assert pod["enableServiceLinks"] is False
    assert pod["terminationGracePeriodSeconds"] > options.drain_seconds + options.grace_seconds
    assert [port["containerPort"] for port in server["ports"]] == [options.port, options.metrics_port]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server[probe]["grpc"]["port"] == options.health_port


def test_the_trainer_spares_a_model_that_is_there_and_lets_the_server_start_after_a_refusal(compose, tmp_path):
    def run_trainer(table, **variables):
        trainer = compose(**variables)["trainer"]
        places = {"/data/table": str(table), "/models/default": str(tmp_path / "m"), "$$": "$"}
        words = [*trainer["entrypoint"], *trainer["command"], *trainer["environment"].values()]
        for old, new in places.items():
            words = [word.replace(old, new) for word in words]
        count = len(trainer["environment"])
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        environment = dict(zip(trainer["environment"], words[-count:], strict=True)) | path
        return subprocess.run(words[:-count], env=environment, capture_output=True).returncode

    customers(1000).write_csv(tmp_path / "good.csv")
    customers(40).write_csv(tmp_path / "short.csv")
    assert run_trainer(tmp_path / "good.csv", TARGET="churn") == 0
    assert run_trainer(ABALONE) == 0
    assert run_trainer(tmp_path / "short.csv", TARGET="churn") == 0
    assert run_trainer(tmp_path / "good.csv", TARGET="absent") == 2
    assert [each["current"] for each in nearvote.versions(tmp_path / "m")["versions"]] == [True, False]
