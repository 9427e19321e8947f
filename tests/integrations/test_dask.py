"""Distributed fits, on a real cluster of worker processes that listen on the loopback address."""

import os
import signal

import numpy as np
import pandas as pd
import pytest

import derive
from derive.generated import (
    gaussian,
    huber,
    logistic,
    michaelis_menten,
    ordered_probit,
    quantile,
    student_t,
    weibull,
)
from derive.runtime.alerts import CollinearityWarning, ConvergenceWarning

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

from derive.integrations.dask import fit  # noqa: E402

MEMORY_LIMIT = 450_000_000


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    # On a busy machine an idle worker steals tasks, which moves partitions that the fit would leave in place.
    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit=MEMORY_LIMIT,
            local_directory=str(tmp_path_factory.mktemp("workers")),
        )
    with cluster, distributed.Client(cluster) as client:
        yield client


def sample(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return rng, X, X @ [1.0, -0.5, 0.2] + 0.3


def chunked(values, pieces=3):
    return da.from_array(values, chunks=-(-len(values) // pieces))


def assert_same(found, expected):
    assert found.converged and found.names == expected.names
    assert found.coef == pytest.approx(expected.coef, rel=1e-8)
    assert found.intercept == pytest.approx(expected.intercept, rel=1e-8)
    assert found.params == pytest.approx(expected.params, rel=1e-8)
    assert found.objective == pytest.approx(expected.objective, rel=1e-11)
    assert found.cov == pytest.approx(expected.cov, rel=1e-6, abs=1e-12, nan_ok=True)


def test_arrays_give_the_fit_in_memory(client):
    rng, X, eta = sample(40_000)  # enough for the start to come from a sample
    y = eta + rng.standard_t(4, len(X))
    columns_apart = da.from_array(X, chunks=(15_000, 2))
    assert_same(fit(student_t, columns_apart, chunked(y, 5)), student_t.fit(X, y))


def test_every_per_row_argument_is_distributed(client):
    rng, X, eta = sample(900)
    time = np.exp(eta) * rng.weibull(2, len(X))
    options = {
        "sample_weight": np.r_[np.zeros(300), rng.integers(0, 3, 600)],  # the first partition has no weight
        "offset": rng.normal(0, 0.1, len(X)),
        "censored": np.where(np.arange(len(X)) > 800, "right", "exact"),
    }
    spread = {name: chunked(values) for name, values in options.items()}
    found = fit("weibull", chunked(X), chunked(time), regress={"shape": chunked(X[:, :1])}, **spread)
    assert_same(found, weibull.fit(X, time, regress={"shape": X[:, :1]}, **options))


def test_a_typed_spec_on_a_dataframe(client):
    rng, X, eta = sample(600)
    module = derive.build({"noise": "exp(-e/s - exp(-e/s))/s", "parameters": {"s": "positive"}})
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=eta + rng.gumbel(size=len(X)))
    parts = dd.from_pandas(table, npartitions=3)
    found = fit(module, parts[["a", "b", "c"]], parts["y"], l2=0.01)
    assert_same(found, module.fit(table[["a", "b", "c"]], table["y"], l2=0.01))


def test_a_curve_is_searched_on_a_sample_and_finished_on_all_rows(client, monkeypatch):
    monkeypatch.setattr("derive.runtime.curves.problem.INSPECTED_ROWS", 500)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"conc": rng.uniform(0.1, 10, 3000), "g": rng.integers(0, 2, 3000)})
    table["y"] = (5 + table.g) * table.conc / (2 + table.conc) + rng.normal(0, 0.3, 3000)
    parts = dd.from_pandas(table, npartitions=2)
    found = fit(michaelis_menten, parts, parts.y, regress={"Vmax": parts[["g"]]})
    expected = michaelis_menten.fit(table, table.y, regress={"Vmax": table[["g"]]})
    assert found.estimates == pytest.approx(expected.estimates, rel=1e-8)
    assert_same(found, expected)


def test_ordered_classes_with_a_regressed_scale(client):
    rng, X, eta = sample(600)
    y = np.digitize(rng.normal(eta), [-1, 0, 1])
    found = fit(ordered_probit, chunked(X, 2), chunked(y, 2), regress={"scale": chunked(X[:, :1], 2)})
    assert_same(found, ordered_probit.fit(X, y, regress={"scale": X[:, :1]}))


def test_timestamps_and_collinear_columns(client):
    rng, X, eta = sample(600)
    X, y = np.c_[1.7e9 + 1e3 * X[:, 0], X[:, 1:], X[:, 1] + X[:, 2]], rng.normal(eta)
    with pytest.warns(CollinearityWarning, match="x3"):
        assert_same(fit(gaussian, chunked(X), chunked(y)), gaussian.fit(X, y))


def test_separation_is_named(client):
    with pytest.warns(ConvergenceWarning, match="separation"):
        assert not fit(logistic, chunked(np.arange(6.0)), chunked(np.arange(6) > 2)).converged


def test_what_cannot_be_distributed_is_refused(client):
    _, X, y = sample(60)
    with pytest.raises(ValueError, match="kinked loss of 'quantile' is not supported on distributed data"):
        fit(quantile, chunked(X), chunked(y))
    with pytest.raises(ValueError, match="y must be a Dask array"):
        fit(huber, chunked(X), y)
    with pytest.raises(ValueError, match="y has 50 rows, but X has 60"):
        fit(huber, chunked(X), chunked(y[:50]))
    with pytest.raises(ValueError, match="y has 2 partitions, but X has 3"):
        fit(huber, chunked(X), dd.from_pandas(pd.Series(y), npartitions=2))
    X[45, 1] = np.nan
    with pytest.raises(ValueError, match="in partition 2: X must be finite, but has NaN in row 5, column 1"):
        fit(huber, chunked(X), chunked(y))


def bytes_sent(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


@pytest.mark.slow
def test_parquet_larger_than_a_worker_fits_and_stays_put(client, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 4, (50_000, 40)).astype(float)).add_prefix("x")
    table["y"] = table["x0"] - 2 * table["x1"] + rng.normal(size=len(table))
    copies = MEMORY_LIMIT // int(table.memory_usage().sum()) + 2
    table.to_parquet(tmp_path / "part.0.parquet")
    for number in range(1, copies):
        os.link(tmp_path / "part.0.parquet", tmp_path / f"part.{number}.parquet")
    parts = dd.read_parquet(tmp_path)
    workers, before = set(client.nthreads()), sum(client.run(bytes_sent).values())
    found = fit(gaussian, parts.drop(columns="y"), parts["y"], cov=None)
    expected = gaussian.fit(table.drop(columns="y"), table["y"], sample_weight=np.full(len(table), copies))
    assert found.coef == pytest.approx(expected.coef, abs=1e-11)
    assert found.loglik == pytest.approx(expected.loglik, rel=1e-11)
    assert set(client.nthreads()) == workers  # none was restarted for its memory
    assert sum(client.run(bytes_sent).values()) - before < 2_000_000  # a partition has 16,000,000


@pytest.mark.slow
def test_killing_a_worker_changes_nothing(client):
    rng, X, eta = sample(900)
    y = rng.random(len(X)) < 1 / (1 + np.exp(-eta))
    undisturbed = fit(logistic, chunked(X, 6), chunked(y, 6))
    victim, pid = next(iter(client.run(os.getpid).items()))

    def kill_once(iteration, objective):
        if iteration == 2:
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    found = fit(logistic, chunked(X, 6), chunked(y, 6), callback=kill_once)
    assert victim not in client.nthreads()
    assert found.to_json() == undisturbed.to_json()


@pytest.mark.slow
def test_rows_stay_paired_after_a_merge_between_peers(client):
    keys = pd.DataFrame({"k": np.arange(600)})
    left, right = keys.assign(a=np.sin(keys.k)), keys.assign(y=2 * np.sin(keys.k) + keys.k % 2 / 1000)[::-1]
    table = dd.from_pandas(left, 3).merge(dd.from_pandas(right, 3, sort=False), on="k")
    assert fit(gaussian, table[["a"]], table.y, cov=None).coef == pytest.approx([2], abs=1e-3)
    with pytest.raises(ValueError, match="shuffled apart"):
        fit(gaussian, table[["a"]].values, table.y.values)
