"""Run these tests on a CUDA GPU where there is one. JAX chooses it by itself."""

import os

import pytest

try:
    import torch
except ImportError:  # JAX's tests run without it
    torch = None

# JAX would take most of the GPU's memory in each process that runs tests.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """The type of device on which PyTorch makes tensors. NumPy can read them there, to compare them."""
    if torch is None or not torch.cuda.is_available():
        yield "cpu"
        return
    to_numpy = torch.Tensor.numpy
    monkeypatch.setattr(torch.Tensor, "numpy", lambda tensor, **options: to_numpy(tensor.cpu(), **options))
    with torch.device("cuda"):
        yield "cuda"
