"""SymPy's own integrator, in a process that can be killed.

It is stopped after a number of Python calls, under a fixed hash seed, so that its answer does not depend on
the speed of the machine. The clock is only a backstop.
"""

import os
import pickle
import subprocess
import sys
from functools import lru_cache
from itertools import count

import sympy as sp

from derive.spec.functions import Phi

CALL_BUDGET = 1_500_000
TIME_LIMIT = 15  # seconds
_USABLE = {"exp", "log", "erf", "gamma", "sin", "cos", "tan", "sinh", "cosh", "tanh"}
_USABLE |= {"asin", "acos", "atan", "asinh", "atanh"}


@lru_cache(maxsize=256)
def sympy_antiderivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """Return what SymPy takes for an antiderivative, if it is real and can be printed. It may be wrong."""
    environment = {**os.environ, "PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((expr, x)),
            capture_output=True,
            env=environment,
            timeout=TIME_LIMIT,
            check=True,
        )
        found = pickle.loads(answer.stdout)
    except (OSError, subprocess.SubprocessError, pickle.UnpicklingError):
        return None
    usable = all(type(call).__name__ in _USABLE for call in found.atoms(sp.Function))
    return found if usable and not found.has(sp.I, sp.Integral, sp.RootSum, sp.nan, sp.zoo) else None


def _serve() -> None:
    expr, x = pickle.load(sys.stdin.buffer)
    calls = count()
    sys.settrace(lambda *event: os._exit(1) if next(calls) > CALL_BUDGET else None)
    found = sp.integrate(expr.replace(Phi, lambda z: Phi(z).rewrite(sp.erf)), x, conds="none")
    sys.settrace(None)
    sys.stdout.buffer.write(pickle.dumps(found.replace(sp.erfc, lambda z: 1 - sp.erf(z))))


if __name__ == "__main__":
    _serve()
