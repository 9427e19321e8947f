"""Each job fits the same data with derive and with its peers."""

from contextlib import redirect_stdout
from functools import partial
from importlib import import_module

import numpy as np
from scipy import linalg, optimize, special, stats
from sklearn import linear_model, model_selection

import derive
from tests.benchmarks.data import classes, regression, sorted_with_rare_dummies
from tests.benchmarks.race import Race


def module(name):
    return import_module(f"derive.generated.{name}")


def ours(model, X, y, cov=None, **options):
    fit = model.fit(X, y, cov=cov, **options)
    assert fit.converged
    return np.r_[fit.intercept, fit.coef]


def estimator(peer, X, y):
    peer.fit(X, y)
    return np.r_[peer.intercept_, np.ravel(peer.coef_)]


def gaussian(rows=1_000_000, columns=50, target=1.3, cov="auto", *, features):
    X, y = regression("normal", rows, columns, features)
    peers = {"Ridge": partial(estimator, linear_model.Ridge(alpha=0, solver="cholesky"), X, y)}
    if rows < 10_000:
        peers["LinearRegression"] = partial(estimator, linear_model.LinearRegression(), X, y)
    return Race(X, partial(ours, module("gaussian"), X, y, cov), peers, target)


def glm(name, X, y, target):
    from glum import GeneralizedLinearRegressor

    family, regressor = {
        "logistic": ("binomial", partial(linear_model.LogisticRegression, C=np.inf)),
        "poisson": ("poisson", partial(linear_model.PoissonRegressor, alpha=0)),
        "gamma": ("gamma", partial(linear_model.GammaRegressor, alpha=0)),
    }[name]
    peers = {"newton-cholesky": regressor(solver="newton-cholesky", tol=1e-8)}
    if len(y) < 10_000:
        peers["lbfgs"] = regressor(tol=1e-8)
    else:
        peers["glum"] = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-8)
    peers = {label: partial(estimator, peer, X, y) for label, peer in peers.items()}
    return Race(X, partial(ours, module(name), X, y), peers, target, agreement=1e-5)


def student_t(features):
    from statsmodels.miscmodels.tmodel import TLinearModel

    X, y = regression("heavy", 200_000, 20, features)
    design = np.c_[np.ones(len(y)), X]

    def peer():
        with redirect_stdout(None):  # it prints as it starts
            return (
                TLinearModel(y, design, fix_df=4)
                .fit(method="bfgs", disp=False, skip_hessian=True)
                .params[:-1]
            )

    run = partial(ours, module("student_t"), X, y, fixed={"nu": 4})
    return Race(X, run, {"TLinearModel": peer}, 20, agreement=1e-4)


def quantile(features):
    from statsmodels.regression.quantile_regression import QuantReg

    X, y = regression("heavy", 200_000, 20, features)
    design = np.c_[np.ones(len(y)), X]
    peers = {"QuantReg": lambda: QuantReg(y, design).fit(q=0.5).params}
    return Race(X, partial(ours, module("quantile"), X, y), peers, 8, agreement=1e-3)


def box_cox(rows, columns, target, features):
    """The peer factors X once, and then searches the profile likelihood, as R's `boxcox` does on a grid."""
    X, z = regression("normal", rows, columns, features)
    y = (20 + z) ** 3

    def peer():
        Q, R = linalg.qr(np.c_[np.ones(rows), X], mode="economic")
        scaled = y / stats.gmean(y)

        def squares(lam):
            mapped = special.boxcox(scaled, lam)
            return np.sum((mapped - Q @ (Q.T @ mapped)) ** 2)

        lam = optimize.minimize_scalar(squares, bracket=(0, 1), tol=1e-8).x
        return np.r_[lam, linalg.solve_triangular(R, Q.T @ special.boxcox(y, lam))[1:]]

    def run():
        fit = module("box_cox_regression").fit(X, y, cov=None)
        return np.r_[fit.params["lam"], fit.coef]

    return Race(X, run, {"a profile loop": peer}, target, agreement=1e-5)


def typed_loss():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    X, y = regression("heavy", 1_000_000, 50)
    model = derive.build({"name": "power_huber", "loss": "(1 + e^2)^(3/4)"})
    on_device = jnp.asarray(X), jnp.asarray(y)

    @jax.jit
    @jax.value_and_grad
    def objective(theta, X, y):
        return jnp.mean((1 + (y - X @ theta[1:] - theta[0]) ** 2) ** 0.75)

    def peer():
        options = {"gtol": 1e-8, "ftol": 0}
        start = np.zeros(X.shape[1] + 1)
        return optimize.minimize(objective, start, on_device, "L-BFGS-B", jac=True, options=options).x

    return Race(X, partial(ours, model, X, y), {"JAX, L-BFGS-B": peer}, 3)


def wide_ridge(features):
    X, y = regression("binary", 10_000, 5_000, features)
    peer = linear_model.LogisticRegression(C=1 / (0.01 * len(y)), tol=1e-8, max_iter=1000)
    return Race(
        X,
        partial(ours, module("logistic"), X, y, l2=0.01),
        {"lbfgs": partial(estimator, peer, X, y)},
        1,
        1e-5,
    )


def lasso(features):
    X, y = regression("normal", 3_000, 1_200, features)
    peer = linear_model.Lasso(alpha=0.01, tol=1e-8)
    return Race(
        X, partial(ours, module("gaussian"), X, y, l1=0.01), {"Lasso": partial(estimator, peer, X, y)}, 0
    )


def lasso_path(rows, columns, target, features):
    X, y = regression("normal", rows, columns, features)
    X /= X.std(axis=0)  # as our default list of penalties takes the columns, and the peer's does not
    folds = np.arange(rows) % 5
    # Both run from the least penalty that zeroes every coefficient down to 1e-4 of it.
    peer = linear_model.LassoCV(alphas=50, eps=1e-4, cv=model_selection.PredefinedSplit(folds), tol=1e-8)

    def run():
        best = derive.fit_path(module("gaussian"), X, y, folds=folds).best
        return np.r_[best.intercept, best.coef]

    return Race(X, run, {"LassoCV": partial(estimator, peer, X, y)}, target, agreement=1e-5)


def softmax(features):
    X, y = classes(200_000, 30, 5, features)

    def probabilities(peer):
        return peer.fit(X, y).predict_proba(X[:1000])

    solvers = ["newton-cholesky", "lbfgs"] if features == "correlated" else ["newton-cholesky"]
    peers = {
        solver: partial(probabilities, linear_model.LogisticRegression(C=np.inf, solver=solver, tol=1e-8))
        for solver in solvers  # lbfgs does not converge on columns in their own units
    }
    return Race(X, lambda: module("softmax").fit(X, y, cov=None).predict(X[:1000]), peers, 6, agreement=1e-5)


def curve(formula, function, truth):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 1_000_000)
    y = function(x, *truth) + rng.normal(0, 0.2, len(x))
    model = derive.build({"curve": formula, "data": ["x"]})

    def peer():
        start = 1.1 * np.array(truth)
        return function(x[:1000], *optimize.curve_fit(function, x, y, start, xtol=1e-8, ftol=1e-8)[0])

    return Race(x, lambda: model.fit(x, y).predict(x[:1000]), {"curve_fit": peer}, 2, agreement=1e-5)


def class_curves(rows):
    """Race BFGS on a cross-entropy and its gradient written by hand, from the truth."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, rows)
    truth = np.array([[-1, 3, 0.5], [1, -4, 0.3]])
    model = derive.build({"curve": "a + b*exp(-k*x)", "data": ["x"], "support": "classes"})

    def scores(theta):
        a, b, k = np.reshape(theta, (2, 3)).T[:, :, None]
        decay = np.exp(-k * x)
        return np.vstack([0 * x, a + b * decay]), [np.ones_like(decay), decay, -b * x * decay]

    y = (scores(truth)[0] + rng.gumbel(size=(3, rows))).argmax(axis=0)
    is_own = np.arange(3)[:, None] == y

    def objective(theta):
        Z, slopes = scores(theta)
        log_p = special.log_softmax(Z, axis=0)
        misses = (np.exp(log_p) - is_own)[1:]
        return -log_p[is_own].mean(), np.transpose(
            [(misses * slope).mean(axis=1) for slope in slopes]
        ).ravel()

    peers = {"BFGS": lambda: optimize.minimize(objective, truth.ravel(), jac=True, tol=1e-8).x}
    return Race(x, lambda: np.array(list(model.fit(x, y, cov=None).estimates.values())), peers, 0, 1e-4)


def on_each(kinds, job, *arguments, **options):
    return {features: partial(job, *arguments, features=features, **options) for features in kinds}


on_each_table = partial(on_each, ["correlated", "table"])
on_each_standardized = partial(on_each, ["correlated", "independent"])  # as a penalty needs its columns


def large_glm(name, kind, features):
    return glm(name, *regression(kind, 1_000_000, 50, features), target=8)


def compact_logistic(features):
    X, y = regression("binary", 100_000, 50, features)
    model = derive.build("logistic", style="compact")
    peer = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    peers = {"newton-cholesky": partial(estimator, peer, X, y)}
    return Race(X, lambda: np.array(list(model.fit(X, y).estimates.values())), peers, 1, agreement=1e-5)


# By job, and then by the kind of data.
JOBS = {
    "gaussian": on_each_table(gaussian),
    "logistic": on_each_table(large_glm, "logistic", "binary"),
    "compact": on_each_table(compact_logistic),
    "poisson": on_each_table(large_glm, "poisson", "count"),
    "gamma": on_each_table(large_glm, "gamma", "positive"),
    "rare_dummies": {"sorted": lambda: glm("logistic", *sorted_with_rare_dummies(400_000, 40), target=1.5)},
    "softmax": on_each_table(softmax),
    "student_t": on_each_table(student_t),
    "quantile": on_each_table(quantile),
    "box_cox_fit": on_each_table(box_cox, 1_000_000, 20, target=1),
    "small_box_cox": on_each_table(box_cox, 500, 13, target=1),
    "typed_loss": {"correlated": typed_loss},
    "curve": {
        "sigmoid": lambda: curve(
            "a + b/(1 + exp((c - x)/d))",
            lambda x, a, b, c, d: a + b / (1 + np.exp((c - x) / d)),
            (1, 4, 5, 0.8),
        ),
        "peak": lambda: curve(
            "a + b*exp(-((x - c)/d)^2)",
            lambda x, a, b, c, d: a + b * np.exp(-(((x - c) / d) ** 2)),
            (1, 4, 6, 1.2),
        ),
    },
    "class_curves": {f"{rows:,} rows": partial(class_curves, rows) for rows in (3_000, 300_000)},
    "wide_ridge": on_each_standardized(wide_ridge),
    "lasso": on_each_standardized(lasso),
    "lasso_path": on_each_standardized(lasso_path, 100_000, 200, target=5),
    "wide_lasso_path": on_each_standardized(lasso_path, 3_000, 1_200, target=1),
    "small_gaussian": on_each_table(gaussian, 500, 13, target=1, cov=None),
    "small_logistic": {"correlated": lambda: glm("logistic", *regression("binary", 500, 13), target=1)},
}
