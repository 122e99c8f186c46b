import os
import sysconfig

import pytest
import torch

# Tiny models gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)
# The tests run the `attick` command that was installed with the package.
os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """As in the Rust tests, a skip fails unless ATTICK_MAY_SKIP is unset or lists what the test lacks."""
    report = yield
    if report.skipped and "ATTICK_MAY_SKIP" in os.environ:
        reason = str(report.longrepr)
        lack = "recordings" if "ATTICK_TEST_DATA" in reason else "gpu" if "GPU" in reason else "machine"
        if lack not in os.environ["ATTICK_MAY_SKIP"].split(","):
            report.outcome = "failed"
            report.longrepr = f"this test would be skipped, which ATTICK_MAY_SKIP forbids: {reason}"
    return report
