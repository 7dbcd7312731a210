"""Textbook versions, in the models' own parameters: dense matrices, grids for integrals, a general optimiser."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from nimiss.parallel import one_blas_thread

FORMULA = "y ~ time * group + (1 + time | id)"
PLAN = {"formula": FORMULA, "visit": "wave", "visits": [0, 1, 2, 3], "test": ["time", "time:group"], "jobs": 1}
WAVES = 4


def small_study(people=120, seed=0, link=0.8):
    """Every planned row, at uneven times. Some leave, by the unseen value; some miss a visit and come back."""
    rng = np.random.default_rng(seed)
    group = np.arange(people)[:, None] % 2.0
    time = np.arange(WAVES) + rng.uniform(-0.2, 0.2, (people, WAVES))
    level, slope = rng.normal(0, 1.0, (people, 1)), rng.normal(0, 0.6, (people, 1))
    y = 3 + level + (slope - 0.5 + 0.6 * group) * time + rng.normal(0, 0.8, time.shape)
    leaves = rng.random(y.shape) < expit(-2 + 0.4 * group + link * (y - y.mean(axis=0)) / y.std(axis=0))
    seen = np.logical_and.accumulate(~leaves | (np.arange(WAVES) == 0), axis=1)
    seen[::9, 1] = seen[4::17, 0] = False
    seen[~seen.any(axis=1), 0] = True
    columns = {"id": np.arange(people)[:, None], "wave": np.arange(WAVES), "time": time, "group": group}
    table = pd.DataFrame({name: np.broadcast_to(values, y.shape).ravel() for name, values in columns.items()})
    return table.assign(y=np.where(seen, y, np.nan).ravel())


class JointOracle:
    """Parameters: β (4), L (3), log σ, α (3), η, ψ₁, and then ψ₂, or γ (2)."""

    def __init__(self, table):
        self.y, self.time, group = (table[name].to_numpy().reshape(-1, WAVES) for name in ("y", "time", "group"))
        self.group, self.seen = group[:, 0], ~np.isnan(self.y)
        self.x = np.stack([np.ones(group.shape), self.time, group, self.time * group], axis=2)
        self.last = pd.DataFrame(self.y).ffill(axis=1).shift(1, axis=1).to_numpy()
        self.stays = self.seen & ~np.isnan(self.last)
        self.leaves = np.arange(WAVES) == (WAVES - self.seen[:, ::-1].argmax(axis=1))[:, None]

    def _parts(self, theta):
        known = np.r_[0, theta[8:11]] + theta[11] * self.group[:, None] + theta[12] * np.nan_to_num(self.last)
        return self.x @ theta[:4], np.array([[theta[4], 0], [theta[5], theta[6]]]), np.exp(theta[7]), known

    def selection(self, theta):
        """The joint density of the seen values and the first unseen one, summed over a grid of the latter."""
        mean, factor, sigma, known = self._parts(theta)
        z, counted = self.x[:, :, :2] @ factor, self.seen | self.leaves
        v = np.where(counted[:, :, None] & counted[:, None], z @ z.mT + sigma**2 * np.eye(WAVES), np.eye(WAVES))
        precision, residual = np.linalg.inv(v), np.where(self.seen, self.y - mean, 0)
        pulled, gone = np.einsum("ijk,ik->ij", precision, residual), self.leaves.any(axis=1)
        total = -0.5 * (counted.sum() * np.log(2 * np.pi) + np.linalg.slogdet(v)[1].sum() + (pulled * residual).sum())
        grid = np.arange(-14, 14, 0.1)[:, None]
        density = np.exp(-grid * pulled[self.leaves] - 0.5 * grid**2 * np.einsum("ijj->ij", precision)[self.leaves])
        chance = expit(known[self.leaves] + theta[13] * (mean[self.leaves] + grid))
        assert chance.shape[1] == gone.sum()
        total += np.log(0.1 * (density * chance).sum(axis=0)).sum()
        return total + log_expit(-(known + theta[13] * self.y)[self.stays]).sum()

    def shared_parameter(self, theta):
        """The density given the random effects, summed over a grid of both."""
        mean, factor, sigma, known = self._parts(theta)
        axis = np.arange(-5.1, 5.2, 0.3)
        u = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
        u = u[:, (u**2).sum(axis=0) < 27]
        b, z = factor @ u, self.x[:, :, :2] * self.seen[:, :, None]
        residual = np.where(self.seen, self.y - mean, 0)
        products = (b[:, None] * b).reshape(4, -1)
        squares = (
            (residual**2).sum(1)[:, None] - 2 * (residual[:, None] @ z)[:, 0] @ b + (z.mT @ z).reshape(-1, 4) @ products
        )
        density = np.exp(-0.5 * (squares / sigma**2 + (u**2).sum(axis=0)))
        shift = np.exp(theta[13:] @ b)
        for wave in range(1, WAVES):
            density[self.stays[:, wave]] /= 1 + np.exp(known[self.stays[:, wave], wave, None]) * shift
            density[self.leaves[:, wave]] /= 1 + np.exp(-known[self.leaves[:, wave], wave, None]) / shift
        constant = self.seen.sum() * np.log(sigma * np.sqrt(2 * np.pi))
        return np.log(density.sum(axis=1) * 0.3**2 / (2 * np.pi)).sum() - constant


def maximum(log_likelihood, links):
    with one_blas_thread():
        return _maximum(log_likelihood, links)


def _maximum(log_likelihood, links):
    """The estimates, their standard errors from a numerical Hessian, and the deviance."""
    start = np.r_[3, -0.5, 0, 0.6, 1, 0, 0.6, -0.2, -2, -2, -2, 0, 0, links]
    theta = minimize(lambda theta: -log_likelihood(theta) / 300, start, method="BFGS", tol=1e-7).x
    steps, top = 1e-3 * np.eye(len(theta)), log_likelihood(theta)

    def bend(step):
        return (2 * top - log_likelihood(theta + step) - log_likelihood(theta - step)) / 1e-6

    diagonal, information = np.array([bend(step) for step in steps]), np.zeros((len(theta),) * 2)
    for a, b in zip(*np.triu_indices(len(theta), 1), strict=True):
        information[a, b] = information[b, a] = (bend(steps[a] + steps[b]) - diagonal[a] - diagonal[b]) / 2
    return theta, np.sqrt(np.diag(np.linalg.inv(information + np.diag(diagonal)))), -2 * top


def shift_effect(x, v, d, blocks):
    """The GLS coefficient g of a shift, and Σhᵢhᵢ'."""
    weighted = np.linalg.solve(v, x)
    inverse = np.linalg.inv(x.T @ weighted)
    g = inverse @ weighted.T @ d
    h = pd.DataFrame(weighted * (d - x @ g)[:, None]).groupby(blocks).sum().to_numpy() @ inverse
    return g, h.T @ h
