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
