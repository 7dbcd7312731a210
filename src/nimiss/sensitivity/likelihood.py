"""The joint likelihood of outcomes and dropout, and its gradient.

A person's values are y = Xβ + Z̃u + e, with Z̃ = ZL, u ~ N(0, I) and e ~ N(0, σ²I). Given them, u is normal with mean
û and covariance C. In both models the unknown part of the hazard is then one normal number, h'u plus perhaps a
residual, so one integral in one dimension serves any number of random effects.

People lie along the last axis of every array, padded to a multiple of LANES, so that the inner loops are vectorised.
The parameters are β, the free cells of L, log σ², then the hazard's α (one a visit), η, ψ₁ and the link to the
unknown: ψ₂ in the selection model, and g = L'γ in the shared-parameter model.
"""

from functools import cache

import numpy as np

from nimiss.compiled import kernel

LANES = 8
# The layers of an outcome's data, each slots × people. The first slots are the planned visits.
VALUE, FITTED, SEEN, STAYS, LEAVES, LAST = LAYERS = range(6)
_RULE_SIZES = (1, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096)


@cache
def quadrature_rules() -> np.ndarray:
    """Rules × (nodes, weights) × places: Gauss–Hermite rules without their weightless tails, padded with zeros."""
    from scipy.special import roots_hermitenorm

    rules = np.zeros((len(_RULE_SIZES), 2, 288))
    for rule, size in zip(rules, _RULE_SIZES, strict=True):
        nodes, weights = roots_hermitenorm(size)
        kept = np.abs(nodes) < 7
        rule[:, : kept.sum()] = nodes[kept], weights[kept] / weights.sum()
    return rules


@kernel
def _exp(x: float) -> float:
    """exp(x/128)¹²⁸, which unlike the library's exp is vectorised. Odds beyond e^±50 are as good as certain."""
    t = min(max(x, -50.0), 50.0) * (1 / 128)
    tail = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t * (1 / 362880))))
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * tail))))
    for _ in range(7):
        power *= power
    return power


@kernel
def _sum_of_logs(values: np.ndarray) -> float:
    total = 0.0
    for block in range(len(values) // LANES):
        product = 1.0
        for lane in range(LANES):
            product *= values[block * LANES + lane]
        total += np.log(product)
    return total


@kernel
def _condition(
    loading: np.ndarray, mean: np.ndarray, data: np.ndarray, noise: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """log f(y) without its constant, û (q × n) and C (q × q × n), by taking in one slot at a time."""
    q, slots, n = loading.shape
    u, c, gain = np.zeros((q, n)), np.zeros((q, q, n)), np.empty((q, n))
    variance, surprise, weight = np.empty(n), np.empty(n), np.empty(n)
    for a in range(q):
        for i in range(n):
            c[a, a, i] = 1.0
    deviance = 0.0
    for k in range(slots):
        for i in range(n):
            variance[i] = noise
            surprise[i] = data[VALUE, k, i] - mean[k, i]
        for a in range(q):
            for i in range(n):
                gain[a, i] = c[a, 0, i] * loading[0, k, i]
            for b in range(1, q):
                for i in range(n):
                    gain[a, i] += c[a, b, i] * loading[b, k, i]
            for i in range(n):
                variance[i] += gain[a, i] * loading[a, k, i]
                surprise[i] -= u[a, i] * loading[a, k, i]
        for i in range(n):
            weight[i] = data[SEEN, k, i] / variance[i]
            deviance += surprise[i] * surprise[i] * weight[i]
            variance[i] = variance[i] if weight[i] != 0 else 1.0
        deviance += _sum_of_logs(variance)
        for a in range(q):
            for i in range(n):
                u[a, i] += gain[a, i] * surprise[i] * weight[i]
            for b in range(q):
                for i in range(n):
                    c[a, b, i] -= gain[a, i] * gain[b, i] * weight[i]
    return -0.5 * deviance, u, c


@kernel
def _integrate(
    logit: np.ndarray, stays: np.ndarray, leaves: np.ndarray, variance: np.ndarray, rules: np.ndarray
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """Σ log E[Π P(stay or leave)] where each person's logits (terms × n) share a N(0, variance) shift.

    Also the largest SD of a shift, and the derivatives by the logits and by the variances.
    """
    terms, n = logit.shape
    odds, score, d_logit = np.empty((terms, n)), np.empty((terms, n)), np.zeros((terms, n))
    sd, shift, like, total, d_sd = np.empty(n), np.empty(n), np.empty(n), np.zeros(n), np.zeros(n)
    widest = 0.0
    for i in range(n):
        widest = max(widest, variance[i])
    for i in range(n):
        sd[i] = np.sqrt(abs(variance[i]) + 1e-14)
    for t in range(terms):
        for i in range(n):
            odds[t, i] = _exp(logit[t, i])
    # The logistic's poles lie π/sd from the real line, so the nodes must grow with the variance to keep 7 digits.
    rule = 0
    while widest > 0 and rule < len(_RULE_SIZES) - 1 and _RULE_SIZES[rule] < 7 + 9 * widest:
        rule += 1
    for place in range(rules.shape[2]):
        node, weight = rules[rule, 0, place], rules[rule, 1, place]
        if weight == 0:
            break
        for i in range(n):
            shift[i] = _exp(sd[i] * node)
            like[i] = weight
        for t in range(terms):
            for i in range(n):
                stay = 1 / (1 + odds[t, i] * shift[i])
                leave = odds[t, i] * shift[i] * stay
                like[i] *= stays[t, i] * stay + leaves[t, i] * leave + (1.0 if stays[t, i] == leaves[t, i] else 0.0)
                score[t, i] = leaves[t, i] * stay - stays[t, i] * leave
        for t in range(terms):
            first = 1.0 if t == 0 else 0.0
            for i in range(n):
                total[i] += first * like[i]
                d_logit[t, i] += like[i] * score[t, i]
                d_sd[i] += node * like[i] * score[t, i]
    for t in range(terms):
        for i in range(n):
            d_logit[t, i] /= total[i]
    for i in range(n):
        d_sd[i] /= 2 * sd[i] * total[i]
    return _sum_of_logs(total), np.sqrt(widest), d_logit, d_sd


@kernel
def _project(h: np.ndarray, u: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """f = Ch, and the mean and variance of h'u."""
    q, n = h.shape
    f, centre, variance = np.zeros((q, n)), np.zeros(n), np.zeros(n)
    for a in range(q):
        for b in range(q):
            for i in range(n):
                f[a, i] += c[a, b, i] * h[b, i]
        for i in range(n):
            centre[i] += h[a, i] * u[a, i]
            variance[i] += h[a, i] * f[a, i]
    return f, centre, variance


@kernel
def _shared_hazard(
    link: np.ndarray,
    logit: np.ndarray,
    data: np.ndarray,
    u: np.ndarray,
    c: np.ndarray,
    rules: np.ndarray,
    d_link: np.ndarray,
) -> tuple[float, float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The hazards' log-likelihood with h = g, the widest SD, h, Ch, and the derivatives by logit, mean and variance."""
    (terms, n), q = logit.shape, len(link)
    h, d_centre = np.empty((q, n)), np.zeros(n)
    for a in range(q):
        for i in range(n):
            h[a, i] = link[a]
    f, centre, variance = _project(h, u, c)
    for t in range(terms):
        for i in range(n):
            logit[t, i] += centre[i]
    value, spread, d_logit, d_variance = _integrate(logit, data[STAYS, 1:], data[LEAVES, 1:], variance, rules)
    for t in range(terms):
        for i in range(n):
            d_centre[i] += d_logit[t, i]
    for a in range(q):
        total = 0.0
        for i in range(n):
            total += d_centre[i] * u[a, i] + 2 * d_variance[i] * f[a, i]
        d_link[a] = total
    return value, spread, h, f, d_logit, d_centre, d_variance


@kernel
def _selection_hazard(
    psi: float,
    logit: np.ndarray,
    data: np.ndarray,
    leavers: np.ndarray,
    mean: np.ndarray,
    loading: np.ndarray,
    noise: float,
    u: np.ndarray,
    c: np.ndarray,
    rules: np.ndarray,
    d_link: np.ndarray,
) -> tuple[float, float, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """As `_shared_hazard`, with h the loading of the first unseen visit. Only those who left need the integral."""
    (terms, n), q, count = logit.shape, len(u), 0
    h = np.zeros((q, n))
    while count < n and leavers[count, 1] > 0:
        for a in range(q):
            h[a, leavers[count, 0]] = loading[a, leavers[count, 1], leavers[count, 0]]
        count += 1
    f, centre, variance = _project(h, u, c)
    padded = (count + LANES - 1) // LANES * LANES
    gone_logit, gone, gone_variance = np.zeros((1, padded)), np.zeros((1, padded)), np.zeros(padded)
    for j in range(count):
        i, k = leavers[j, 0], leavers[j, 1]
        gone_logit[0, j] = logit[k - 1, i] + psi * (mean[k, i] + centre[i])
        gone_variance[j] = psi * psi * (variance[i] + noise)
        gone[0, j] = 1.0
    nobody = np.zeros((terms, n))
    leaving, spread, d_gone, d_gone_variance = _integrate(gone_logit, nobody, gone, gone_variance, rules)

    for t in range(terms):
        for i in range(n):
            logit[t, i] += psi * data[VALUE, t + 1, i]
    staying, _, d_logit, _ = _integrate(logit, data[STAYS, 1:], nobody, nobody[0], rules)
    d_psi, d_centre, d_variance = 0.0, np.zeros(n), np.zeros(n)
    for t in range(terms):
        for i in range(n):
            d_psi += d_logit[t, i] * data[VALUE, t + 1, i]
    for j in range(count):
        i, k = leavers[j, 0], leavers[j, 1]
        d_logit[k - 1, i] = d_gone[0, j]
        d_centre[i], d_variance[i] = psi * d_gone[0, j], psi * psi * d_gone_variance[j]
        d_psi += d_gone[0, j] * (mean[k, i] + centre[i]) + 2 * psi * d_gone_variance[j] * (variance[i] + noise)
    d_link[0] = d_psi
    return staying + leaving, spread, h, f, d_logit, d_centre, d_variance


@kernel
def _outcome_gradient(
    x: np.ndarray,
    z: np.ndarray,
    cells: np.ndarray,
    data: np.ndarray,
    mean: np.ndarray,
    loading: np.ndarray,
    noise: float,
    moments: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    d_centre: np.ndarray,
    d_variance: np.ndarray,
    unseen_counts: float,
    gradient: np.ndarray,
) -> None:
    """The gradient by β, L and log σ². `unseen_counts` is 1 where the hazard holds the unseen value, else 0.

    With e = V⁻¹r, φ = Z̃f/σ², and m′ and v′ the derivatives by the mean and variance of h'u, a seen row has
    dℓ/d(x'β) = e − m′φ and dℓ/dz̃ = (e − m′φ)û + (m′e − 2v′φ)f − Cz̃/σ².
    """
    (p, slots, n), q, (u, c, h, f) = x.shape, len(z), moments
    e, phi, weight, d_loading = np.empty(n), np.empty(n), np.empty(n), np.empty((q, n))
    precision, d_noise = 1 / noise, 0.0
    for k in range(slots):
        for i in range(n):
            e[i], phi[i], weight[i] = data[VALUE, k, i] - mean[k, i], 0.0, data[SEEN, k, i] * precision
        for a in range(q):
            for i in range(n):
                e[i] -= loading[a, k, i] * u[a, i]
                phi[i] += loading[a, k, i] * f[a, i]
        for i in range(n):
            whitened, pull, unseen = e[i] * weight[i], phi[i] * weight[i], unseen_counts * data[LEAVES, k, i]
            d_noise += 0.5 * (whitened * e[i] - data[SEEN, k, i]) + unseen * d_variance[i] * noise
            e[i] = whitened + d_centre[i] * (unseen - pull)
            phi[i] = d_centre[i] * whitened + 2 * d_variance[i] * (unseen - pull)
        for j in range(p):
            total = 0.0
            for i in range(n):
                total += x[j, k, i] * e[i]
            gradient[j] += total
        for a in range(q):
            for i in range(n):
                d_loading[a, i] = e[i] * u[a, i] + phi[i] * f[a, i]
            for b in range(q):
                for i in range(n):
                    d_loading[a, i] -= c[a, b, i] * loading[b, k, i] * weight[i]
        for cell in range(len(cells)):
            a, b, total = cells[cell, 0], cells[cell, 1], 0.0
            for i in range(n):
                total += z[a, k, i] * d_loading[b, i]
            gradient[p + cell] += total
    for a in range(q):
        for i in range(n):
            d_noise += 0.5 * (1 - c[a, a, i]) + f[a, i] * (d_variance[i] * (h[a, i] - f[a, i]) - d_centre[i] * u[a, i])
    gradient[p + len(cells)] = d_noise


@kernel
def _predict(
    x: np.ndarray, z: np.ndarray, cells: np.ndarray, data: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Xβ (slots × n), where β is counted from the fit that the data carries, and Z̃ (q × slots × n)."""
    p, slots, n = x.shape
    mean, loading = np.empty((slots, n)), np.zeros(z.shape)
    for k in range(slots):
        for i in range(n):
            mean[k, i] = data[FITTED, k, i]
        for j in range(p):
            beta = theta[j]
            for i in range(n):
                mean[k, i] += x[j, k, i] * beta
        for cell in range(len(cells)):
            a, b, entry = cells[cell, 0], cells[cell, 1], theta[p + cell]
            for i in range(n):
                loading[b, k, i] += z[a, k, i] * entry
    return mean, loading


@kernel
def _known_logits(w: np.ndarray, data: np.ndarray, hazard: np.ndarray, terms: int) -> np.ndarray:
    """αₖ + η'w + ψ₁ y_last, for leaving before each visit but the first."""
    covariates, n = w.shape
    logit, psi = np.empty((terms, n)), hazard[terms + covariates]
    for t in range(terms):
        alpha = hazard[t]
        for i in range(n):
            logit[t, i] = alpha + psi * data[LAST, t + 1, i]
        for j in range(covariates):
            eta = hazard[terms + j]
            for i in range(n):
                logit[t, i] += eta * w[j, i]
    return logit


@kernel
def _hazard_gradient(w: np.ndarray, data: np.ndarray, d_logit: np.ndarray, gradient: np.ndarray) -> None:
    (covariates, n), terms = w.shape, len(d_logit)
    for t in range(terms):
        d_alpha, d_psi = 0.0, 0.0
        for i in range(n):
            d_alpha += d_logit[t, i]
            d_psi += d_logit[t, i] * data[LAST, t + 1, i]
        gradient[t] = d_alpha
        gradient[terms + covariates] += d_psi
        for j in range(covariates):
            total = 0.0
            for i in range(n):
                total += d_logit[t, i] * w[j, i]
            gradient[terms + j] += total


@kernel
def log_likelihood(
    x: np.ndarray,  # p × slots × n
    z: np.ndarray,  # q × slots × n
    cells: np.ndarray,  # the row and column of each free cell of L
    w: np.ndarray,  # covariates × n
    terms: int,  # planned visits after the first
    selection: bool,
    rules: np.ndarray,
    all_data: np.ndarray,  # outcomes × layers × slots × n
    all_leavers: np.ndarray,  # outcomes × n × (person, visit) of those who left, then zeros
    outcomes: np.ndarray,  # the outcome of each point
    points: np.ndarray,  # points × parameters
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point: the log-likelihood, its gradient, and the largest SD of the unknown part of a logit."""
    values, gradients, spreads = np.empty(len(points)), np.zeros(points.shape), np.empty(len(points))
    hazard_at = len(x) + len(cells) + 1
    link_at = hazard_at + terms + len(w) + 1
    for point in range(len(points)):
        theta, gradient, data = points[point], gradients[point], all_data[outcomes[point]]
        noise = np.exp(theta[hazard_at - 1])
        mean, loading = _predict(x, z, cells, data, theta)
        density, u, c = _condition(loading, mean, data, noise)
        logit, d_link = _known_logits(w, data, theta[hazard_at:], terms), gradient[link_at:]
        if selection:
            leavers = all_leavers[outcomes[point]]
            found = _selection_hazard(theta[link_at], logit, data, leavers, mean, loading, noise, u, c, rules, d_link)
        else:
            found = _shared_hazard(theta[link_at:], logit, data, u, c, rules, d_link)
        dropout, spreads[point], h, f, d_logit, d_centre, d_variance = found
        values[point] = density + dropout
        _hazard_gradient(w, data, d_logit, gradient[hazard_at:])
        unseen = 1.0 if selection else 0.0
        _outcome_gradient(x, z, cells, data, mean, loading, noise, (u, c, h, f), d_centre, d_variance, unseen, gradient)
    return values, gradients, spreads
