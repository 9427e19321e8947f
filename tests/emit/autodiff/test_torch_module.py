"""`Loss` as a PyTorch module: its state, its reductions, autocast and export."""

import io
import math

import pytest

from tests.artifacts import compiled_once
from tests.emit.autodiff.built import built

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Regularized(torch.nn.Module):
    """A network with its loss and a weight decay."""

    def __init__(self, criterion, outputs):
        super().__init__()
        torch.manual_seed(0)
        self.linear = torch.nn.Linear(2, outputs)
        self.criterion = criterion

    def forward(self, X, y):
        return self.criterion(self.linear(X), y) + 0.1 * self.linear.weight.square().sum()


def two_derivatives(module, X, y):
    """Return the cost, its gradient, and the gradient of that gradient's squared length."""
    cost, parameters = module(X, y), [value for _, value in sorted(module.named_parameters())]
    first = torch.autograd.grad(cost, parameters, create_graph=True)
    return cost, first, torch.autograd.grad(sum(slope.square().sum() for slope in first), parameters)


@pytest.mark.parametrize(
    ("name", "outputs", "strict"), [("gaussian", 1, False), ("poisson", 1, True), ("softmax", 3, False)]
)
def test_an_exported_graph_has_the_eager_derivatives(name, outputs, strict):
    module = Regularized(built(name, "torch").Loss(), outputs)
    X, y = torch.randn(5, 2), torch.tensor([0.0, 1.0, 2.0, 1.0, 0.0])
    rows = {0: torch.export.Dim("rows", min=2)}
    program = torch.export.export(module, (X[:4], y[:4]), dynamic_shapes=(rows, rows), strict=strict)
    torch.export.save(program, saved := io.BytesIO())
    saved.seek(0)
    exported = torch.export.load(saved).module()
    torch.testing.assert_close(two_derivatives(exported, X, y), two_derivatives(module, X, y))


def test_a_lowered_graph_takes_no_nan_from_the_case_that_overflows():
    y, eta = torch.tensor([1.0, 0.0]), torch.tensor([100.0, 0.0])
    program = torch.export.export(built("cloglog", "torch").Loss("sum"), (eta, y))
    cost = program.run_decompositions().module()(eta.requires_grad_(), y)
    assert cost.item() == 1 and torch.autograd.grad(cost, eta)[0].tolist() == [0, 1]


def test_a_sum_in_half_precision_does_not_overflow(device):
    torch.manual_seed(0)
    X, y, network = torch.randn(40_000, 4), torch.randint(10, (40_000,)), torch.nn.Linear(4, 10)
    module = built("softmax", "torch")
    with torch.autocast(device, torch.float16):
        eta = network(X)
        expected = F.cross_entropy(eta, y, reduction="sum")
        torch.testing.assert_close(module.Loss("sum")(eta, y), expected)
        torch.testing.assert_close(module.loss(y, eta).sum(), expected)
    torch.testing.assert_close(module.Loss("sum")(eta, y), expected)
    squares = built("gaussian", "torch").Loss()(torch.zeros(1, dtype=torch.float16), torch.tensor([1000]))
    assert squares.item() == pytest.approx(500_000 + math.log(2 * math.pi) / 2)


def test_a_parameter_is_registered_and_a_tensor_is_a_buffer():
    Loss, delta = built("huber", "torch").Loss, torch.nn.Parameter(torch.tensor(1.0))
    learned, held = Loss(delta=delta), Loss(delta=torch.tensor(2.0))
    assert list(learned.parameters()) == [delta] and not list(held.parameters())
    learned(torch.zeros(1), torch.tensor([5.0])).backward()
    assert delta.grad == 4  # of delta (|e| - delta / 2)
    held.load_state_dict(learned.state_dict())
    assert held.params["delta"] == 1 and held.double().params["delta"].dtype == torch.float64


def test_a_setting_may_have_the_name_of_a_modules_attribute():
    Loss = compiled_once({"loss": "training*e^2", "parameters": {"training": 1.0}}).module_in("torch").Loss
    assert Loss(training=torch.tensor(3.0)).eval()(torch.zeros(1), torch.ones(1)) == 3


@pytest.mark.parametrize("index", [-100, 0])
def test_the_mean_leaves_out_ignored_labels(index):
    torch.manual_seed(0)
    eta, y = torch.randn(4, 3), torch.tensor([2, index, 1, index])
    criterion = built("softmax", "torch").Loss(ignore_index=index)
    torch.testing.assert_close(criterion(eta, y), F.cross_entropy(eta, y, ignore_index=index))
    soft = torch.eye(4, 3)
    torch.testing.assert_close(criterion(eta, soft), F.cross_entropy(eta, soft))


def test_a_binary_loss_ignores_a_label_and_has_a_slope_in_a_soft_one():
    eta, y = torch.tensor([0.4, -2.0, 9.0]), torch.tensor([0.3, 1.0, 255.0], requires_grad=True)
    cost = built("logistic", "torch").Loss(ignore_index=255)(eta, y)
    expected = F.binary_cross_entropy_with_logits(eta[:2], y[:2])
    torch.testing.assert_close(cost, expected)
    torch.testing.assert_close(torch.autograd.grad(cost, y), torch.autograd.grad(expected, y))
