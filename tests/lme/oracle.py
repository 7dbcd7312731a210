"""Textbook versions with dense matrices: slow, and independent of the solver."""

import numpy as np


def covariance(design, random, sigma):
    """V, from each term's covariance matrix."""
    v = sigma**2 * np.eye(len(design.x))
    for term, psi in zip(design.random, random, strict=True):
        v += (term.codes[:, None] == term.codes) * (term.z @ psi @ term.z.T)
    return v


def fitted_covariance(design, fits, outcome, seen):
    return covariance(design.take(seen), [psi[outcome] for psi in fits.random], fits.sigma[outcome])


def minus_log_likelihood(design, y, beta, random, sigma):
    v, residual = covariance(design, random, sigma), y - design.x @ beta
    return 0.5 * (np.linalg.slogdet(2 * np.pi * v)[1] + residual @ np.linalg.solve(v, residual))


def hessian(function, point, step=1e-3):
    steps = step * np.eye(len(point))

    def second(a, b):
        return function(point + a + b) - function(point + a - b) - function(point - a + b) + function(point - a - b)

    return np.array([[second(a, b) for a in steps] for b in steps]) / (4 * step**2)


def flip_statistics(v, w, x, y, blocks, signs):
    """T² for each row of signs, in the matrix form."""
    inverse = np.linalg.inv(v)
    c = np.linalg.pinv(w.T @ inverse @ w)
    x = x - w @ c @ w.T @ inverse @ x
    residual = y - w @ c @ w.T @ inverse @ y
    squares = []
    for sign in signs[:, blocks]:
        u, a = (sign[:, None] * x).T @ inverse @ residual, w.T @ inverse @ (sign[:, None] * x)
        squares.append(u @ np.linalg.solve(x.T @ inverse @ x - a.T @ c @ a, u))
    return np.array(squares)
