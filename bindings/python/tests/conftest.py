import pytest
import torch

# Tiny models gain nothing from threads, and lose much on a busy machine.
torch.set_num_threads(1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"
