"""The torch style under PyTorch's own tools."""

import math

import pytest

from tests.emit.autodiff.built import arguments, built
from tests.formulas import CATALOG_MODELS

torch = pytest.importorskip("torch")


def tensors(name, **options):
    y, eta, keywords = arguments(name)
    y, eta = torch.tensor(y, **options), torch.tensor(eta, **options)
    return y, eta.requires_grad_(), {key: torch.tensor(value, **options) for key, value in keywords.items()}


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_it_compiles_whole_and_maps(name):
    loss = built(name, "torch").loss
    y, eta, keywords = tensors(name, dtype=torch.float32)
    value = loss(y, eta, **keywords)
    (slope,) = torch.autograd.grad(value.sum(), eta)
    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")(y, eta, **keywords)
    torch.testing.assert_close(compiled, value)
    torch.testing.assert_close(torch.autograd.grad(compiled.sum(), eta)[0], slope)
    of_row = torch.func.grad_and_value(lambda eta, y, keywords: loss(y, eta, **keywords))
    torch.testing.assert_close(torch.func.vmap(of_row)(eta, y, keywords), (slope, value))


@pytest.mark.parametrize("name", CATALOG_MODELS)
def test_the_device_is_kept(name):
    y, eta, keywords = tensors(name, dtype=torch.float16, device="meta")
    value = built(name, "torch").loss(y, eta, **dict.fromkeys(keywords, 0.5))
    (slope,) = torch.autograd.grad(value.sum(), eta, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), eta)
    assert {(t.device.type, t.dtype) for t in (value, slope, curvature)} == {("meta", torch.float16)}


def test_the_module_trains_under_the_default_compiler():
    criterion = built("student_t", "torch").Loss(nu=4.0)
    y, eta = torch.tensor([1.0, 5.0]), torch.tensor([[0.0], [1.0]], requires_grad=True)
    torch.compile(criterion, fullgraph=True)(eta, y).backward()
    torch.testing.assert_close(eta.grad, torch.tensor([[-0.5], [-0.5]]))  # -5 e / (4 + e^2) / 2
    torch.testing.assert_close(criterion.log_sigma.grad, torch.tensor(-1.5))  # mean of 1 - 5 e^2 / (4 + e^2)


def test_the_default_compiler_keeps_the_digits_of_a_rare_event():
    eta = torch.linspace(-30, -17, 64, requires_grad=True)  # enough rows for vector instructions
    torch.compiler.reset()
    value = torch.compile(built("cloglog", "torch").loss, fullgraph=True)(1, eta)
    value.sum().backward()
    torch.testing.assert_close(value, -eta)  # p = exp(eta), to within float32
    torch.testing.assert_close(eta.grad, -torch.ones(64))


def test_it_compiles_for_inference_and_around_torch_func():
    loss, y, eta = built("cloglog", "torch").loss, torch.tensor([1.0, 0.0]), torch.tensor([100.0, 0.0])
    for function in (loss, torch.func.vmap(torch.func.grad(loss, argnums=1))):
        torch.compiler.reset()
        assert torch.compile(function, fullgraph=True, backend="aot_eager")(y, eta).tolist() == [0.0, 1.0]


def test_a_setting_may_change_at_every_step_without_compiling_again():
    torch.compiler.reset()
    loss = torch.compile(built("huber", "torch").loss, fullgraph=True, dynamic=True, backend="aot_eager")
    y, eta = torch.tensor([5.0]), torch.zeros(1)
    loss(y, eta, delta=0.25)
    with torch.compiler.set_stance("fail_on_recompile"):
        for delta in (0.5, 1.5, 2.5):
            assert loss(y, eta, delta=delta) == delta * (5 - delta / 2)


def test_a_number_beyond_the_dtype_is_infinite():
    assert built("huber", "torch").loss(torch.tensor([4.0]), torch.zeros(1), delta=10**100) == 8


def test_a_transform_compiles_and_maps():
    module, x = built("weibull_to_normal", "torch"), torch.tensor([0.2, 1.0, 4.0])

    def there_and_back(x):
        return module.inverse(module.transform(x, shape=2.0, scale=1.5), shape=2.0, scale=1.5)

    torch.testing.assert_close(torch.compile(there_and_back, fullgraph=True, backend="aot_eager")(x), x)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(there_and_back))(x), torch.ones(3))


def test_broadcast_arguments_pass_gradcheck(device):
    shapes = [(2, 4, 3), (4, 1), (3,), ()]
    generator = torch.Generator(device).manual_seed(0)
    inputs = [
        (0.5 + torch.rand(s, dtype=torch.float64, generator=generator)).requires_grad_() for s in shapes
    ]

    def loss(y, eta, sigma, nu):
        return built("student_t", "torch").loss(y, eta, sigma=sigma, nu=nu)

    assert loss(*inputs).shape == (2, 4, 3)
    assert torch.autograd.gradcheck(loss, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(loss, inputs, check_fwd_over_rev=True)


def test_the_hessian_is_finite_where_the_other_case_overflows():
    loss, eta = built("cloglog", "torch").loss, torch.tensor([100.0, 0.0])
    hessian = torch.func.hessian(lambda eta: loss(torch.tensor([1, 0]), eta).sum())(eta)
    torch.testing.assert_close(hessian, torch.tensor([[0.0, 0.0], [0.0, 1.0]]))


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_second_derivatives_are_right_in_any_two_modes(outer, inner, is_mapped):
    y = torch.tensor([1.0, 2.0])

    def cost(point):
        def ours(y):
            return built("gaussian", "torch").loss(y, point[0] ** 2, sigma=point[1])

        return (torch.func.vmap(ours) if is_mapped else ours)(y).sum()

    def plain(point):
        return (((y - point[0] ** 2) / point[1]) ** 2 / 2 + point[1].log()).sum()

    point = torch.tensor([0.3, 2.0])
    torch.testing.assert_close(outer(inner(cost))(point), torch.func.hessian(plain)(point))


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_second_derivatives_compile_in_any_two_modes(outer, inner):
    loss, y, eta = built("poisson", "torch").loss, torch.tensor([1.0, 2.0]), torch.tensor([0.1, 0.3])
    torch.compiler.reset()
    hessian = torch.compile(outer(inner(lambda eta: loss(y, eta).sum())), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(hessian(eta), eta.exp().diag())


def test_a_mapped_axis_is_kept_apart_from_those_that_broadcast():
    loss, y, eta = built("laplace", "torch").loss, torch.arange(6.0).reshape(2, 3), torch.ones(3, 2)
    mapped = torch.func.vmap(lambda eta, scale: loss(y, eta, scale=scale), in_dims=(1, 0))
    expected = [(y - 1).abs() / scale + math.log(2 * scale) for scale in (1.0, 4.0)]
    torch.testing.assert_close(mapped(eta, torch.tensor([1.0, 4.0])), torch.stack(expected))


def test_the_losses_may_be_weighted_in_place():
    eta = torch.tensor([0.0, 1.0], requires_grad=True)
    values = built("poisson", "torch").loss(torch.tensor([3.0, 0.0]), eta)
    values *= 2
    values.sum().backward()
    torch.testing.assert_close(eta.grad, torch.tensor([-4.0, 2 * math.e]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_single(dtype):
    value = built("cauchy", "torch").loss(torch.tensor([0]), torch.tensor([1024.0], dtype=dtype), scale=1.0)
    assert value.dtype == dtype and value == torch.tensor(math.log(math.pi * (1 + 1024**2)), dtype=dtype)


def test_a_setting_keeps_its_digits_in_double_precision():
    eta = torch.tensor([-1.0], dtype=torch.float64, requires_grad=True)
    built("quantile", "torch").loss(0, eta, tau=0.1).backward()
    assert eta.grad.item() == -0.1


def test_a_column_and_a_flat_target_are_the_same_rows():
    value = built("huber", "torch").loss(torch.tensor([1.0, 2.0]), torch.tensor([[1.0], [1.0]]))
    assert value.tolist() == [0.0, 0.5]


def test_values_outside_the_support_or_a_domain_give_nan():
    eta = torch.zeros(3, requires_grad=True)
    value = built("logistic", "torch").loss(torch.tensor([1.0, 1.3, -1.0]), eta)
    value.sum().backward()
    assert value.isnan().tolist() == eta.grad.isnan().tolist() == [False, True, True]
    assert built("quantile", "torch").loss(1.0, 0.0, tau=1.5).isnan()


def test_derivatives_that_were_not_derived_are_refused():
    grad, loss, one = torch.func.grad, built("poisson", "torch").loss, torch.tensor(1.0)
    with pytest.raises(NotImplementedError, match="first and second"):
        grad(grad(grad(lambda eta: loss(1, eta))))(one)
    with pytest.raises(NotImplementedError, match="discrete"):
        grad(loss)(one, one)


def test_the_module_learns_the_maximum_likelihood_scale():
    criterion, y = built("gaussian", "torch").Loss(), torch.tensor([-3.0, 1.0, 4.0, -2.0])
    optimizer = torch.optim.SGD(criterion.parameters(), lr=0.1)
    for _ in range(100):
        optimizer.zero_grad()
        criterion(torch.zeros(4), y).backward()
        optimizer.step()
    assert criterion.params["sigma"].item() == pytest.approx(math.sqrt(30 / 4))


def test_the_module_reduces_holds_and_refuses():
    Loss, y, eta = built("gaussian", "torch").Loss, torch.tensor([1.0, 3.0]), torch.zeros(2)
    expected = -torch.distributions.Normal(eta, 2.0).log_prob(y)
    torch.testing.assert_close(Loss("none", sigma=2.0)(eta, y), expected)
    torch.testing.assert_close(Loss("sum")(eta, y, sigma=2.0), expected.sum())
    assert list(Loss(sigma=2.0).parameters()) == []
    with pytest.raises(TypeError, match="no parameter 'sgima'"):
        Loss(sgima=2.0)
    with pytest.raises(ValueError, match="reduction"):
        Loss("average")
