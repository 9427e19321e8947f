"""Objectives for boosters beside their peers: python -m tests.benchmarks.boosting

A logistic objective runs beside XGBoost's own, and a Gaussian with two outputs beside NGBoost. The Gaussians
grow trees of depth 3 at a rate of 0.1 on one thread, and stop 20 rounds after the best on 2,000 other rows.
Times are CPU seconds, with the fit of the start and without the building of the spec. Install ngboost
by hand, with --no-deps: one of its dependencies would downgrade pandas.
"""

import sys
import time
import timeit

import lightgbm
import ngboost
import numpy as np
import xgboost
from scipy import special, stats

import derive
from derive.integrations.boosters import LightGBMObjective, XGBoostObjective

ROWS, STOPPING_ROWS, TEST_ROWS, COLUMNS = 10_000, 2_000, 20_000, 5
RATE, MOST_ROUNDS, PATIENCE = 0.1, 1000, 20
TARGET, LARGEST_GAP = 2.0, 0.1  # times NGBoost's speed; log-likelihood a row below the truth's
LOGISTIC_TARGET = 0.8  # times the speed of the built-in objective
GAUSSIAN = derive.build({"family": "gaussian", "predicts": ["mu", "sigma"]})
LAWS = {
    "smooth": lambda X: stats.norm(2 * np.sin(2 * X[:, 0]) + X[:, 1], np.exp(0.6 * X[:, 2] - 0.5)),
    "steps": lambda X: stats.norm(X[:, 0] * (X[:, 1] > 0), np.where(X[:, 2] > 0.5, 2.0, 0.3)),
}


def by_xgboost(training, stopping):
    objective = XGBoostObjective(GAUSSIAN, training[1])
    booster = xgboost.train(
        {**objective.params, "max_depth": 3, "eta": RATE, "nthread": 1},
        xgboost.DMatrix(*training),
        MOST_ROUNDS,
        evals=[(xgboost.DMatrix(*stopping), "stopping")],
        obj=objective,
        custom_metric=objective.metric,
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    return lambda X: objective.distribution(booster, X)


def by_lightgbm(training, stopping):
    objective = LightGBMObjective(GAUSSIAN, training[1])
    booster = lightgbm.train(
        {**objective.params, "max_depth": 3, "learning_rate": RATE, "num_threads": 1, "verbose": -1},
        lightgbm.Dataset(*training),
        MOST_ROUNDS,
        valid_sets=[lightgbm.Dataset(*stopping)],
        feval=objective.metric,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return lambda X: objective.distribution(booster, X)


def by_ngboost(training, stopping):
    model = ngboost.NGBRegressor(n_estimators=MOST_ROUNDS, learning_rate=RATE, verbose=False, random_state=0)
    model.fit(*training, *stopping, early_stopping_rounds=PATIENCE)
    return lambda X: model.pred_dist(X, max_iter=model.best_val_loss_itr + 1).dist


def time_and_gap(train, law):
    """Return the CPU time of training, and how far the held-out log-likelihood is below the truth's."""
    random = np.random.default_rng(0)
    features = [random.uniform(-2, 2, (count, COLUMNS)) for count in (ROWS, STOPPING_ROWS, TEST_ROWS)]
    training, stopping, (X, y) = [(X, law(X).rvs(random_state=random)) for X in features]
    start = time.process_time()
    predicted = train(training, stopping)
    return time.process_time() - start, np.mean(law(X).logpdf(y) - predicted(X).logpdf(y))


def logistic_times():
    """Return the least CPU time of 30 rounds on 200,000 rows of 20 columns: ours, and the built-in one."""
    random = np.random.default_rng(0)
    X = random.standard_normal((200_000, 20))
    y = random.random(len(X)) < special.expit(X @ random.standard_normal(20) / 3)
    data = xgboost.QuantileDMatrix(X, y, nthread=1)

    def derived():
        objective = XGBoostObjective("logistic", y)
        xgboost.train({**objective.params, "nthread": 1}, data, 30, obj=objective)

    def built_in():
        xgboost.train({"objective": "binary:logistic", "nthread": 1}, data, 30)

    return [
        min(timeit.repeat(run, timer=time.process_time, repeat=3, number=1)) for run in (derived, built_in)
    ]


def main():
    ours, theirs = logistic_times()
    misses = int(LOGISTIC_TARGET * ours > theirs)
    print(
        f"{'MISS' if misses else 'ok  '} logistic {ours:.2f} s, built-in {theirs:.2f} s: {theirs / ours:.2f}x"
    )
    for name, law in LAWS.items():
        peer_time, peer_gap = time_and_gap(by_ngboost, law)
        print(f"     {name:<8}{'NGBoost':<10}{peer_time:5.2f} s, gap {peer_gap:.3f}", flush=True)
        for library, train in (("XGBoost", by_xgboost), ("LightGBM", by_lightgbm)):
            seconds, gap = time_and_gap(train, law)
            is_met = TARGET * seconds <= peer_time and gap <= min(peer_gap, LARGEST_GAP)
            line = f"{seconds:5.2f} s, gap {gap:.3f}: {peer_time / seconds:.1f}x"
            print(f"{'ok  ' if is_met else 'MISS'} {name:<8}{library:<10}{line}", flush=True)
            misses += not is_met
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
