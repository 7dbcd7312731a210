"""A random forest that predicts as it grows.

No tree is kept, and a node that no query reaches is never split. Each node draws from its own seed, so a query's
answer does not depend on the other queries. A target is an amount in a slot: the number in slot 0, or 1 in the slot
of its class. Least squares on the slots is then the variance rule for numbers and Gini's rule for classes.
"""

import numpy as np

from nimiss.compiled import kernel


@kernel
def forest_predictions(
    x: np.ndarray,
    order: np.ndarray,
    slot: np.ndarray,
    amount: np.ndarray,
    queries: np.ndarray,
    slots: int,
    trees: int,
    tries: int,
    least: int,
    seed: np.uint64,
) -> np.ndarray:
    """Queries × slots: the mean over trees of the leaf's mean.

    `x` is features × rows, with `order` its argsort; `queries` is features × queries. A split is the best on `tries`
    features that leaves `least` rows of the bootstrap sample on each side.
    """
    features, n = x.shape
    count = queries.shape[1]
    answers = np.zeros((count, slots))
    weight, mass = np.empty(n), np.empty(n)
    members = np.empty((features, n + 1), np.uint32)  # a node is a range of columns, sorted by each row's feature
    asked, spare = np.empty(count, np.uint32), np.empty(max(n, count) + 1, np.uint32)
    goes_left, tried = np.empty(max(n, count), np.uint8), np.empty(features, np.int64)
    total, left = np.empty(slots), np.empty(slots)
    waiting, node_seeds = np.empty((n + 1, 4), np.int64), np.empty(n + 1, np.uint64)
    for query in range(count):
        asked[query] = query
    for _ in range(trees):
        seed, size = _bootstrap(order, amount, seed, weight, mass, members)
        waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3], node_seeds[0] = 0, size, 0, count, ~seed
        depth = 1
        while depth:
            depth -= 1
            start, stop, first, last = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
            state = node_seeds[depth]
            if first == last:
                continue
            total.fill(0.0)
            rows = 0.0
            for row in members[0, start:stop]:
                total[slot[row]] += mass[row]
                rows += weight[row]
            best, feature, cut = 1e-9, -1, 0  # a smaller gain is rounding error in a pure node
            if rows >= 2 * least:
                state = _shuffle(tried, tries, state)
                for f in tried[:tries]:
                    gain, place = _best_cut(members[f, start:stop], x[f], slot, weight, mass, total, left, rows, least)
                    if gain > best:
                        best, feature, cut = gain, f, start + place
            if feature < 0:
                for query in asked[first:last]:
                    for k in range(slots):
                        answers[query, k] += total[k] / (rows * trees)
                continue
            for place in range(start, stop):
                goes_left[members[feature, place]] = place < cut
            for f in range(features):
                if f != feature:
                    _partition(members[f, start:stop], goes_left, spare)
            threshold = (x[feature, members[feature, cut - 1]] + x[feature, members[feature, cut]]) / 2
            for query in asked[first:last]:
                goes_left[query] = queries[feature, query] <= threshold
            middle = first + _partition(asked[first:last], goes_left, spare)
            waiting[depth, 1], waiting[depth, 3], node_seeds[depth] = cut, middle, _next(state)
            depth += 1
            waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3] = cut, stop, middle, last
            node_seeds[depth] = _next(~state)
            depth += 1
    return answers


@kernel
def _bootstrap(
    order: np.ndarray, amount: np.ndarray, state: np.uint64, weight: np.ndarray, mass: np.ndarray, members: np.ndarray
) -> tuple[np.uint64, int]:
    """Draw each row's weight, and list the rows that were drawn in the order of each feature."""
    features, n = order.shape
    weight.fill(0.0)
    for _ in range(n):
        state = _next(state)
        weight[_below(state, n)] += 1
    for row in range(n):
        mass[row] = weight[row] * amount[row]
    size = 0
    for f in range(features):
        size = 0
        for row in order[f]:
            members[f, np.uint64(size)] = row
            size += weight[row] > 0
    return state, size


@kernel
def _best_cut(
    members: np.ndarray,
    x: np.ndarray,
    slot: np.ndarray,
    weight: np.ndarray,
    mass: np.ndarray,
    total: np.ndarray,
    left: np.ndarray,
    rows: float,
    least: int,
) -> tuple[float, int]:
    """The largest fall in the sum of squares, and how many members go left for it.

    With L the sums on the left, of w rows, and T those of all N, it is ‖L - Tw/N‖² N / (w (N - w)).
    """
    total_squares = 0.0
    for k in range(len(total)):
        total_squares += total[k] ** 2
        left[k] = 0.0
    best, cut = 0.0, 0
    left_rows = left_squares = products = 0.0
    for place in range(len(members) - 1):
        row = members[place]
        k = slot[row]
        left_squares += mass[row] * (2 * left[k] + mass[row])
        products += mass[row] * total[k]
        left[k] += mass[row]
        left_rows += weight[row]
        share = left_rows / rows
        gain = (left_squares - share * (2 * products - share * total_squares)) / (left_rows * (1 - share))
        allowed = (x[row] < x[members[place + 1]]) & (left_rows >= least) & (rows - left_rows >= least)
        gain = gain if allowed else 0.0
        cut = place + 1 if gain > best else cut
        best = max(best, gain)
    return best, cut


@kernel
def _partition(items: np.ndarray, goes_left: np.ndarray, spare: np.ndarray) -> np.int64:
    """Move those that go left to the front, in order and without a branch, and count them."""
    lefts = rights = np.uint64(0)
    for item in items:
        side = np.uint64(goes_left[item])
        items[lefts] = spare[rights] = item
        lefts += side
        rights += np.uint64(1) - side
    for place in range(rights):
        items[lefts + np.uint64(place)] = spare[place]
    return np.int64(lefts)


@kernel
def _shuffle(tried: np.ndarray, tries: int, state: np.uint64) -> np.uint64:
    """Put `tries` different features at the front."""
    for f in range(len(tried)):
        tried[f] = f
    for f in range(tries):
        state = _next(state)
        other = f + _below(state, len(tried) - f)
        tried[f], tried[other] = tried[other], tried[f]
    return state


@kernel
def _next(state: np.uint64) -> np.uint64:
    """SplitMix64's mixing function."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def _below(state: np.uint64, limit: int) -> np.int64:
    return np.int64(((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))
