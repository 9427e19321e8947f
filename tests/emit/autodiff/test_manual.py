import math

import pytest

from tests.manual.pages import NETWORKS_PAGE
from tests.test_docs import run_examples


def test_the_manuals_networks_train_where_the_naive_ones_fail(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("jax")
    with torch.device("cpu"):  # a GPU draws other random weights
        results = run_examples(NETWORKS_PAGE, tmp_path, monkeypatch)
    for derived, naive in (results["torch_costs"], results["jax_costs"]):
        assert derived < 0.4 and math.isnan(naive)
