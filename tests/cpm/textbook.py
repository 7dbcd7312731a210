"""The recipe as one would write it with NumPy, SciPy and scikit-learn: the oracle of the tests."""

import numpy as np
from scipy import stats
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge

TAU = 2.0


def residuals(values, covariates, train):
    """Each column less its least-squares fit on its observed training rows."""
    design = np.column_stack([np.ones(len(values)), covariates])
    columns = values.reshape(len(values), -1).astype(float)
    for column in columns.T:
        rows = train[~np.isnan(column[train])]
        column -= design @ np.linalg.lstsq(design[rows], column[rows])[0]
    return columns.reshape(values.shape)


def edge_tests(x, y, classes=0):
    """Each column's statistic and p, on its observed rows."""
    statistic, p = np.zeros((2, x.shape[1]))
    patterns, which = np.unique(~np.isnan(x), axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):
        values = x[rows][:, which == number]
        if classes > 2:
            found = stats.f_oneway(*(values[y[rows] == code] for code in range(classes)))
        else:
            found = stats.pearsonr(values, y[rows, None].astype(float), axis=0)
        statistic[which == number], p[which == number] = found
    return statistic, p


def selected(x, y, rule, tasks, classes=0):
    if rule == "none":
        return np.ones(x.shape[1], bool)
    p = edge_tests(x, y, classes)[1].reshape(tasks, -1)
    if rule.endswith("%"):
        return (p.argsort(axis=1).argsort(axis=1) < round(float(rule[:-1]) / 100 * p.shape[1])).ravel()
    return p.ravel() < float(rule)


def soft_impute(x, tolerance=1e-10, steps=20_000):
    observed = ~np.isnan(x)
    a, previous = np.broadcast_to(np.nanmean(x, axis=0), x.shape), np.inf
    for _ in range(steps):
        u, s, vt = np.linalg.svd(np.where(observed, x, a), full_matrices=False)
        s = np.maximum(s - TAU, 0)
        a = (u * s) @ vt
        objective = s.sum() + ((x - a)[observed] ** 2).sum() / (2 * TAU)
        if previous - objective < tolerance * objective:
            break
        previous = objective
    return a


def rmc_objective(x, a):
    return np.linalg.svd(a, compute_uv=False).sum() + np.nansum((x - a) ** 2) / (2 * TAU)


def rmc_new_rows(a, new):
    _, s, vt = np.linalg.svd(a, full_matrices=False)
    v, s = vt[s > 1e-3].T, s[s > 1e-3]
    seen = ~np.isnan(new)
    scores = [np.linalg.solve(v[o].T @ v[o] + np.diag(TAU / s), v[o].T @ x[o]) for x, o in zip(new, seen, strict=True)]
    return np.array(scores) @ v.T


def filled(edges, keep, train, test, imputer):
    x = edges.reshape(len(edges), -1)[:, keep]
    if imputer == "rmc":
        a = soft_impute(x[train])
        return a, rmc_new_rows(a, x[test])
    if imputer == "task-average":
        own = np.ma.masked_invalid(edges).mean(axis=1).filled(np.nan)
        means = np.nanmean(x[train], axis=0)
        x = np.where(np.isnan(x), np.tile(own, edges.shape[1])[:, keep], x)
        x = np.where(np.isnan(x), means, x)
        return x[train], x[test]
    transformer = {
        "mean": SimpleImputer(),
        "constant": SimpleImputer(strategy="constant", fill_value=np.nanmean(x[train])),
        "knn": KNNImputer(n_neighbors=5),
    }[imputer]
    return transformer.fit_transform(x[train]), transformer.transform(x[test])


def features(edges, y, train, test, imputer="mean", rule="0.05", covariates=None, classes=0):
    """The training and test matrices, the target, and which features were kept."""
    edges = edges.astype(float)
    if covariates is not None:
        edges, y = residuals(edges, covariates, train), y if classes else residuals(y, covariates, train)
    keep = selected(edges.reshape(len(edges), -1)[train], y[train], rule, edges.shape[1], classes)
    return *filled(edges, keep, train, test, imputer), y, keep


def ridge(edges, y, train, test, penalty, **options):
    x, new, y, _ = features(edges, y, train, test, **options)
    return Ridge(alpha=penalty).fit(x, y[train]).predict(new), y[test]


def summed(edges, y, train, test, **options):
    x, new, y, keep = features(edges, y, train, test, **options)
    r = edge_tests(edges.reshape(len(edges), -1)[train][:, keep].astype(float), y[train])[0]
    sides = np.column_stack([r > 0, r < 0])
    return LinearRegression().fit(x @ sides, y[train]).predict(new @ sides)


def penalty_losses(x, y, new, truth, variance):
    """The squared error under each of the 50 penalties."""
    penalties = np.logspace(-3, 3, 50) * variance
    predicted = Ridge(alpha=penalties, solver="svd").fit(x, np.tile(y[:, None], 50)).predict(new)
    return ((predicted - truth[:, None]) ** 2).sum(axis=0)


def nested_losses(edges, y, train, inner, **options):
    losses = 0
    for fold in range(5):
        fitted, checked = train[inner[train] != fold], train[inner[train] == fold]
        x, new, target, _ = features(edges, y, fitted, checked, **options)
        losses += penalty_losses(x, target[fitted], new, target[checked], x.var(axis=0).sum())
    return losses


def paper_losses(x, y, inner):
    variance = x.var(axis=0).sum()
    return sum(penalty_losses(x[inner != k], y[inner != k], x[inner == k], y[inner == k], variance) for k in range(5))
