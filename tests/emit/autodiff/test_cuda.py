"""The torch style as GPUs are mostly used: tensors are moved there, and the default device is the CPU."""

import pytest

from tests.emit.autodiff.built import built
from tests.emit.autodiff.test_outputs import built as built_with_outputs

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def transformed(z, y):
    module = built("weibull_to_normal", "torch")
    x = module.inverse(z, shape=2.0, scale=1.5)
    return (y * module.transform(x, shape=3, scale=1) + module.log_jacobian(x, shape=3, scale=1)).sum()


# For each kind of file, a cost of eta and y on a given device, and the shape of eta.
COSTS = {
    "a setting": (lambda device: built("huber", "torch").Loss().to(device), (4,)),
    "a learned scale": (lambda device: built("student_t", "torch").Loss(nu=4).to(device), (4, 1)),
    "float64 inside": (lambda device: built("negative_binomial", "torch").Loss().to(device), (4,)),
    "classes": (lambda device: built("softmax", "torch").Loss().to(device), (4, 3)),
    "ordered classes": (lambda device: built("ordered_probit", "torch").Loss(3).to(device), (4,)),
    "several outputs": (lambda device: built_with_outputs("one_scale", "torch").Loss().to(device), (4, 2)),
    "a transform": (lambda device: transformed, (4,)),
}


@pytest.fixture(autouse=True)
def device():
    """Leave the default device alone. On a GPU, it would hide a constant that is made without a device."""


def two_derivatives(cost, eta, y):
    value = cost(eta, y)
    (slope,) = torch.autograd.grad(value, eta, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.square().sum(), eta)
    return value.detach(), slope.detach(), curvature


@pytest.mark.parametrize("kind", COSTS)
def test_a_cuda_graph_gives_the_cpus_derivatives(kind):
    """Recording a graph fails at any copy between the devices, and at any wait for the GPU."""
    cost_on, shape = COSTS[kind]
    torch.manual_seed(0)
    eta, y = torch.randn(shape, requires_grad=True), torch.tensor([0, 2, 1, 2])
    recorded_eta = torch.zeros(shape, device="cuda", requires_grad=True)
    on_gpu = cost_on("cuda"), recorded_eta, y.cuda()
    two_derivatives(*on_gpu)  # kernels are loaded at their first use
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = two_derivatives(*on_gpu)
    recorded_eta.detach().copy_(eta.detach())
    graph.replay()
    torch.testing.assert_close(results, two_derivatives(cost_on("cpu"), eta, y), check_device=False)
