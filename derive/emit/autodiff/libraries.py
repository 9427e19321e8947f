"""What each library calls the NumPy and SciPy functions that it has. All else is substituted or refused."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from derive.emit.code.header import Import

_SAME_NAME = (
    *("exp", "expm1", "log", "log1p", "logaddexp", "sqrt", "square", "abs", "sign", "copysign"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arctan2"),
    *("arcsinh", "arccosh", "arctanh", "where", "clip", "isinf", "isnan", "logical_not"),
    *("ones_like", "full_like", "pi", "e", "inf", "nan"),
)
# Not ndtr, which PyTorch rounds to 0 from z = -6, nor erfcx and log_ndtr: JAX's lose all or most of their
# digits over short ranges, and PyTorch's are slow.
_SAME_SPECIAL = ("erf", "erfc", "erfinv", "gammaln", "digamma", "polygamma", "ndtri", "xlogy", "gammaincc")
_TORCH_EXPM1 = '''def expm1(z: Tensor) -> Tensor:
    """Return exp(z) - 1. PyTorch's compiler for CPUs would compute just that, and lose the digits near 0."""
    is_traced = torch.compiler.is_compiling() or type(z) is not Tensor  # an older back end sets no flag
    if is_traced and z.is_cpu:
        return torch.where(z.abs() < 1, 2 * torch.sinh(z / 2) * torch.exp(z / 2), torch.expm1(z))
    return torch.expm1(z)'''


@dataclass(frozen=True)
class Library:
    style: str
    title: str
    array: str  # the type, in annotations
    operand: str  # that of an argument, which may be a plain number too
    is_eager: bool  # it has no compiler at hand to find what a value and its slopes have in common
    names: Mapping[str, str]  # by the name in NumPy code; a bare one replaces a function of the runtime
    imports: Mapping[str, Import]  # by the name that each binds
    repairs: Mapping[str, str]  # by name, the source of each function that stands in for a faulty one

    def arrays(self, names: Iterable[str]) -> list[str]:
        """Return the arguments of a formula, as its signature has them."""
        return [f"{name}: {self.array}" for name in names]

    def declared(self, defaults: Mapping[str, float | None]) -> list[str]:
        """Return arguments that users pass, as a signature has them. A default of None means no default."""
        return [
            f"{name}: {self.operand}" + ("" if default is None else f" = {default!r}")
            for name, default in defaults.items()
        ]


TORCH = Library(
    style="torch",
    title="PyTorch",
    array="Tensor",
    operand="Tensor | float",
    is_eager=True,
    names={
        **{f"np.{name}": f"torch.{name}" for name in _SAME_NAME},
        **{f"special.{name}": f"torch.special.{name}" for name in _SAME_SPECIAL},
        "np.maximum": "torch.clamp_min",  # which takes a number or a tensor
        "np.minimum": "torch.clamp_max",
        "np.expm1": "expm1",
        "expit": "torch.sigmoid",
        "gamma_cdf": "torch.special.gammainc",
    },
    imports={"torch": ("torch", None), "Tensor": ("torch", "Tensor")},
    repairs={"expm1": _TORCH_EXPM1},
)
JAX = Library(
    style="jax",
    title="JAX",
    array="Array",
    operand="ArrayLike",
    is_eager=False,
    names={
        **{f"np.{name}": f"jnp.{name}" for name in (*_SAME_NAME, "maximum", "minimum")},
        **{f"special.{name}": f"special.{name}" for name in (*_SAME_SPECIAL, "betainc")},
        "gamma_cdf": "special.gammainc",
    },
    imports={
        "jax": ("jax", None),
        "jnp": ("jax.numpy as jnp", None),
        "special": ("jax.scipy", "special"),
        "Array": ("jax", "Array"),
        "ArrayLike": ("jax.typing", "ArrayLike"),
        "SymbolicZero": ("jax.custom_derivatives", "SymbolicZero"),
    },
    repairs={},
)
LIBRARIES = {library.style: library for library in (TORCH, JAX)}
