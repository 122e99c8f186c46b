"""The package finds the NVRTC that a CUDA build of PyTorch brings, with no help from the environment."""

import os
import subprocess
import sys

import pytest
import torch

ASK = "import attick, sys; print(*attick.nvrtc_version(), 'torch' in sys.modules)"


@pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch is not a CUDA build")
def test_pytorchs_nvrtc_is_found_without_importing_pytorch():
    bare = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    told = subprocess.run([sys.executable, "-c", ASK], env=bare, check=True, capture_output=True, text=True)
    major, _, imported = told.stdout.split()
    assert int(major) >= 12 and imported == "False"
