import pytest

from tests.pages import NETWORK_PAGE, run_examples


def test_the_manuals_networks_train_where_the_naive_ones_fail(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    results = run_examples(NETWORK_PAGE, tmp_path, monkeypatch)
    for library in ("torch", "jax"):
        derived, naive = results[f"{library}_costs"]
        assert derived < 0.45 and naive != naive  # NaN
