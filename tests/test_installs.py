"""The project as others install it, and beside the stock clients. These tests download packages."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import nearvote
from samples import ABALONE_ROWS
from servers import serving_both

pytestmark = pytest.mark.skipif(
    not os.environ.get("NEARVOTE_TEST_INSTALLS"), reason="NEARVOTE_TEST_INSTALLS is not set"
)

ROWS = ABALONE_ROWS[:20]
PRELUDE = "import json, sys, numpy as np\naddress, rows = sys.argv[1], np.array(json.loads(sys.argv[2]))\n"
CALLERS = {
    "ours": """
import importlib.util
from nearvote_client import Client
assert not importlib.util.find_spec("faiss")
answer = Client(address).predict(rows)
print(json.dumps([answer.labels, answer.probabilities.tolist()]))
""",
    "triton": """
import tritonclient.grpc as triton
import nearvote_client.client
client, tensor = triton.InferenceServerClient(address), triton.InferInput("input", rows.shape, "FP64")
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("abalone")
assert list(client.get_model_metadata("abalone").inputs[0].shape) == [-1, 8]
tensor.set_data_from_numpy(rows)
result = client.infer("abalone", [tensor])
labels = [label.decode() for label in result.as_numpy("prediction")]
print(json.dumps([labels, result.as_numpy("probabilities").tolist()]))
""",
    "kserve": """
import asyncio
from kserve import InferenceGRPCClient, InferInput, InferRequest

async def main():
    client, tensor = InferenceGRPCClient(address), InferInput("input", list(rows.shape), "FP64")
    assert await client.is_server_ready() and await client.is_model_ready("abalone")
    tensor.set_data_from_numpy(rows)
    outputs = (await client.infer(InferRequest("abalone", [tensor]))).outputs
    labels, shares = (output.as_numpy() for output in outputs[:2])
    print(json.dumps([[label.decode() if isinstance(label, bytes) else label for label in labels], shares.tolist()]))

asyncio.run(main())
""",
    "triton over HTTP": """
import tritonclient.http as triton
client, tensor = triton.InferenceServerClient(address), triton.InferInput("input", rows.shape, "FP64")
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("abalone")
assert client.get_model_metadata("abalone")["inputs"][0]["shape"] == [-1, 8]
for binary in (True, False):
    tensor.set_data_from_numpy(rows, binary_data=binary)
    outputs = [triton.InferRequestedOutput(name, binary_data=binary) for name in ("prediction", "probabilities")]
    result = client.infer("abalone", [tensor], outputs=outputs)
    labels = [label.decode() if binary else label for label in result.as_numpy("prediction")]
    print(json.dumps([labels, result.as_numpy("probabilities").tolist()]))
""",
    "kserve over HTTP": """
import asyncio
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main():
    client, url = InferenceRESTClient(RESTConfig(protocol="v2")), f"http://{address}"
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "abalone")
    for binary in (True, False):
        tensor = InferInput("input", list(rows.shape), "FP64")
        tensor.set_data_from_numpy(rows, binary_data=binary)
        outputs = (await client.infer(url, InferRequest("abalone", [tensor]), model_name="abalone")).outputs
        print(json.dumps([output.as_numpy().tolist() for output in outputs[:2]]))

asyncio.run(main())
""",
}


@pytest.fixture
def install(tmp_path):
    """Installs into a new virtualenv, and returns its folder of commands."""

    def install(*requirements):
        subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
        subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", *requirements], check=True)
        return tmp_path / "venv/bin"

    yield install
    shutil.rmtree(tmp_path / "venv")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_outside_the_checkout(install, tmp_path, pytestconfig, source):
    """The wheel gets the oldest grpcio and protobuf that are declared, and the git URL the newest."""
    requirements = [f"git+{pytestconfig.rootpath.as_uri()}"]
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, pytestconfig.rootpath],
            check=True,
        )
        requirements = [*tmp_path.glob("*.whl"), "grpcio==1.71.*", "protobuf==5.29.*"]
    output = subprocess.check_output([install(*requirements) / "nearvote", "demo"], cwd=tmp_path, text=True)
    assert "Predictions over gRPC" in output


@pytest.mark.parametrize(
    ("caller", "requirements"),
    [
        ("ours", ["grpcio==1.71.*", "protobuf==5.29.*", "numpy==1.26.*"]),
        ("ours", []),
        ("triton", ["tritonclient[grpc,http]"]),
        ("kserve", ["kserve==0.21.0"]),
    ],
)
def test_every_client_gets_the_same_answers(install, abalone, tmp_path, pytestconfig, caller, requirements):
    python, expected = (
        install(pytestconfig.rootpath / "client", *requirements) / "python",
        nearvote.load(abalone).predict(ROWS),
    )
    with serving_both(abalone) as (grpc_address, http_address):
        for name, address in ((caller, grpc_address), (f"{caller} over HTTP", http_address)):
            if name in CALLERS:
                command = [python, "-c", PRELUDE + CALLERS[name], address, json.dumps(ROWS.tolist())]
                lines = subprocess.check_output(command, cwd=tmp_path).splitlines()
                answers = {json.dumps(json.loads(line)) for line in lines if line.startswith(b"[")}
                assert answers == {json.dumps([expected.labels, expected.probabilities.tolist()])}
