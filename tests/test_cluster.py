"""The boosters' workers listen on every interface, so they get a network of loopback alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PRIVATE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def test_fits_on_two_workers():
    if not shutil.which("unshare") or subprocess.run([*PRIVATE, "true"]).returncode:
        pytest.skip("needs Linux's network namespaces and iproute2")
    cases = Path(__file__).with_name("cluster_cases.py")
    command = [*PRIVATE, sys.executable, "-m", "pytest", "-q", "--tb=short", cases]
    assert subprocess.run(command, timeout=300).returncode == 0
