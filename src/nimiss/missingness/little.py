"""Little's (1988) test that values are missing completely at random."""

import numpy as np
from scipy.special import chdtrc

from nimiss.compiled import kernel, routine

MOST_VISITS = 12  # the best attended are used; patterns, and the work, double with each
_FEWEST_PEOPLE = 10  # at a visit, for its variance to be estimated
_MOST_STEPS = 5000
_TOLERANCE = 1e-7  # in SDs


def little_test(values: np.ndarray) -> dict[str, np.ndarray]:
    """For people × visits × outcomes with NaN: chisq, df, p, n (people) and patterns of each outcome.

    The test is NaN where only one pattern occurs or the visits' covariance is singular.
    """
    present = ~np.isnan(values)
    visits = np.sort(np.argsort(-present.sum(axis=(0, 2)), kind="stable")[:MOST_VISITS])
    values, present = values[:, visits], present[:, visits]
    counts = present.sum(axis=0)
    centre = np.where(present, values, 0).sum(axis=0) / np.maximum(counts, 1)
    values = values - centre
    spread = np.sqrt(np.where(present, values**2, 0).sum(axis=0) / np.maximum(counts, 1))
    usable = (counts >= max(_FEWEST_PEOPLE, len(visits) + 3)) & (spread > 1e-12 * np.abs(centre))
    values /= np.where(usable, spread, np.nan)
    outcomes, size, most_patterns = values.shape[2], len(visits) + 1, min(len(values), 2 ** len(visits))
    results = np.empty((outcomes, 4))
    _test_each(
        np.ascontiguousarray(values.transpose(2, 0, 1)),
        np.empty(2 ** len(visits), dtype=np.int64),
        np.empty(most_patterns, dtype=np.int64),
        np.empty((most_patterns, size, size)),
        np.empty((4, size, size)),
        results,
    )
    chisq, df, people, patterns = results.T
    chisq = np.where(df > 0, chisq, np.nan)
    return {"chisq": chisq, "df": df, "p": chdtrc(np.maximum(df, 1), chisq), "n": people, "patterns": patterns}


@kernel
def _test_each(
    values: np.ndarray, slots: np.ndarray, codes: np.ndarray, sums: np.ndarray, work: np.ndarray, results: np.ndarray
) -> None:
    """Matrices have a last row and column for the constant: the parameters are [[Σ, μ], [μ', -1]]."""
    visits = values.shape[2]
    theta, swept = work[0], work[1]
    for outcome in range(len(values)):
        patterns = _sum_by_pattern(values[outcome], slots, codes, sums)
        people, union, df = 0.0, 0, 0
        for pattern in range(patterns):
            people += sums[pattern, visits, visits]
            union |= codes[pattern]
        converged = patterns > 1 and _estimate(codes, sums, patterns, people, work)
        # d² = Σ n (ȳ − μ)' Σ⁻¹ (ȳ − μ) over each pattern's visits, with Σ scaled by n / (n − 1).
        distance = 0.0 if converged else np.nan
        for visit in range(visits):
            df -= (union >> visit) & 1
        for pattern in range(patterns):
            code, count = codes[pattern], sums[pattern, visits, visits]
            _sweep(theta, code, swept)
            for i in range(visits):
                df += (code >> i) & 1
                for j in range(visits):
                    if (code >> i) & (code >> j) & 1:
                        first = sums[pattern, i, visits] / count - theta[i, visits]
                        second = sums[pattern, j, visits] / count - theta[j, visits]
                        distance -= count * first * swept[i, j] * second
        results[outcome, 0] = distance * (people - 1) / people
        results[outcome, 1], results[outcome, 2], results[outcome, 3] = df, people, patterns


@routine
def _sum_by_pattern(values: np.ndarray, slots: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> int:
    """Each pattern's bits, and its sums of (y, 1)(y, 1)' with 0 for what is missing. Returns how many there are."""
    visits, patterns = values.shape[1], 0
    for code in range(len(slots)):
        slots[code] = -1
    for person in range(len(values)):
        code = 0
        for i in range(visits):
            if not np.isnan(values[person, i]):
                code |= 1 << i
        if code == 0:
            continue
        if slots[code] < 0:
            slots[code], codes[patterns] = patterns, code
            _fill(sums[patterns], 0.0)
            patterns += 1
        total = sums[slots[code]]
        total[visits, visits] += 1
        for i in range(visits):
            if (code >> i) & 1:
                total[i, visits] += values[person, i]
                total[visits, i] += values[person, i]
                for j in range(visits):
                    if (code >> j) & 1:
                        total[i, j] += values[person, i] * values[person, j]
    return patterns


@routine
def _estimate(codes: np.ndarray, sums: np.ndarray, patterns: int, people: float, work: np.ndarray) -> bool:
    """The normal model's maximum likelihood by EM, left in work[0]. False if Σ turns singular."""
    theta, swept, expected = work[0], work[1], work[2]
    visits = len(theta) - 1
    _fill(theta, 1.0)
    theta[visits, visits] = -1.0
    for _ in range(_MOST_STEPS):
        _fill(expected, 0.0)
        for pattern in range(patterns):
            if not _sweep(theta, codes[pattern], swept):
                return False
            _add_expected(sums[pattern], codes[pattern] | (1 << visits), swept, work[3], expected)
        change = 0.0
        for i in range(visits):
            for j in range(visits + 1):
                new = expected[i, j] / people
                if j < visits:
                    new -= expected[i, visits] * expected[j, visits] / people**2
                change = max(change, abs(new - theta[i, j]))
                theta[i, j] = new
            theta[visits, i] = theta[i, visits]
        if change < _TOLERANCE:
            break
    return True


@routine
def _add_expected(total: np.ndarray, known: int, swept: np.ndarray, half: np.ndarray, expected: np.ndarray) -> None:
    """Add A·total·A' + n·C, where A predicts every entry from the known ones and C is the residual covariance."""
    size = len(total)
    for i in range(size):
        for j in range(size):
            half[i, j] = total[i, j]
            if not (known >> i) & 1:
                for k in range(size):
                    half[i, j] += swept[i, k] * total[k, j]
        for j in range(size):
            expected[i, j] += half[i, j]
            if not (known >> j) & 1:
                for k in range(size):
                    expected[i, j] += half[i, k] * swept[j, k]
                if not (known >> i) & 1:
                    expected[i, j] += total[size - 1, size - 1] * swept[i, j]


@routine
def _sweep(theta: np.ndarray, code: int, swept: np.ndarray) -> bool:
    """Sweep the observed visits: their block becomes −Σ⁻¹, and the others' rows their regressions on them."""
    size = len(theta)
    for i in range(size):
        for j in range(size):
            swept[i, j] = theta[i, j]
    for k in range(size - 1):
        if (code >> k) & 1:
            if swept[k, k] < 1e-6:
                return False
            inverse = 1 / swept[k, k]
            for i in range(size):
                for j in range(size):
                    if i != k and j != k:
                        swept[i, j] -= swept[i, k] * swept[k, j] * inverse
            for i in range(size):
                swept[i, k] = swept[k, i] = swept[i, k] * inverse
            swept[k, k] = -inverse
    return True


@routine
def _fill(matrix: np.ndarray, diagonal: float) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = diagonal if i == j else 0.0
