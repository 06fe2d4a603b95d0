import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not on PATH")


@pytest.fixture
def root(pytestconfig):
    return pytestconfig.rootpath


@pytest.fixture
def compose(root):
    """The services of every profile, as Compose resolves them under these variables."""

    def compose(*overrides, **variables):
        files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
        command = [installed("docker-compose"), *files, "--profile=*", "config", "--format=json"]
        output = subprocess.check_output(command, cwd=root, env={"PATH": os.environ["PATH"]} | variables)
        return json.loads(output)["services"]

    return compose


@pytest.fixture
def start():
    """Runs a program until the test ends."""
    with ExitStack() as stack:

        def start(program, *arguments, **variables):
            process = subprocess.Popen([installed(program), *arguments], env=os.environ | variables)
            stack.enter_context(process)
            stack.callback(process.kill)

        yield start
