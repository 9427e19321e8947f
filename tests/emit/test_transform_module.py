import subprocess
import sys

import numpy as np
import pytest

from derive.emit.code.bundle import standalone
from tests.transforms import built, compiled

ALONE = """
import pickle, sys
sys.modules["derive"] = sys.modules["sympy"] = None
import numpy as np, lindley, manly, ranks
x = np.random.default_rng(0).gamma(2, size=3000)
for module in (lindley, manly, ranks):
    fitted = pickle.loads(pickle.dumps(module.from_json(module.fit(x).to_json())))
    z = fitted.transform(x)
    assert np.allclose(fitted.inverse(z), x) and 0.7 < z.std() < 1.1
"""


def test_standalone_files_need_neither_derive_nor_sympy(tmp_path):
    specs = {
        "lindley": {
            "density": "t^2/(1 + t)*(1 + x)*exp(-t*x)",
            "support": "positive",
            "parameters": {"t": "positive"},
        },
        "manly": {"map": "(exp(a*x) - 1)/a", "parameters": {"a": "real"}},
        "ranks": {"method": "empirical"},
    }
    for name, keys in specs.items():
        (tmp_path / f"{name}.py").write_text(standalone(compiled(**keys).source), encoding="utf-8")
    subprocess.run([sys.executable, "-W", "error", "-c", ALONE], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("centre", "keyword"), [("np", "np"), ("y", "y"), ("u", "u"), ("z", "z_"), ("lambda", "lambda_")]
)
def test_a_parameter_may_have_any_name(centre, keyword):
    module = built(f"phi(x - {centre})", parameters={centre: "real"})
    assert module.transform(3, **{keyword: 2}) == pytest.approx(1)
    assert module.inverse(-1, **{keyword: 2}) == pytest.approx(1)
    assert module.fit(np.arange(5)).params == pytest.approx({centre: 2})
