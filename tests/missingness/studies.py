"""Seeded longitudinal studies with known patterns."""

import numpy as np
import pandas as pd

# Table 5 of Matta et al. gives only the margins. These moves, from the pattern seen to the one left after exclusion,
# reproduce both.
TABLE_5 = {
    "111": (30, 22),
    "100": (30, 24),
    "110": (16, 10),
    "011": (3, 7),
    "101": (2, 2),
    "010": (0, 7),
    "000": (0, 6),
    "001": (0, 3),
}
_MOVES = {
    "111": {"111": 22, "011": 4, "001": 3, "010": 1},
    "100": {"100": 24, "000": 6},
    "110": {"110": 10, "010": 6},
    "011": {"011": 3},
    "101": {"101": 2},
}


def table_5_study(conditions=("self",)):
    rng = np.random.default_rng(0)
    people = [(seen, left) for seen, moves in _MOVES.items() for left, count in moves.items() for _ in range(count)]
    rows = [
        (f"sub-{person:02}", wave + 1, condition, 10 + 3 * wave + rng.random(), 0.1 if left[wave] == "1" else 0.9)
        for person, (seen, left) in enumerate(people)
        for wave in range(3)
        for condition in conditions
        if seen[wave] == "1"
    ]
    table = pd.DataFrame(rows, columns=["id", "wave", "cond", "age", "mean_fd"])
    return table.assign(y=rng.normal(size=len(table)))


def dropout_study(seed=0, people=300, on_outcome=1.0, on_group=0.8, on_siblings=0.0, gaps=0.08):
    """Four waves. `group` moves the outcome and `siblings` does not; either may drive dropout, as may the last y."""
    rng = np.random.default_rng(seed)
    group, siblings = rng.integers(2, size=(2, people))
    y = 5 - 0.5 * np.arange(4) + (0.8 * group + rng.normal(size=people))[:, None] + 0.7 * rng.normal(size=(people, 4))
    seen = np.ones((people, 4), dtype=bool)
    for wave in (1, 2, 3):
        odds = -2.2 + on_outcome * (y[:, wave - 1] - y[:, wave - 1].mean()) + on_group * group + on_siblings * siblings
        seen[:, wave] = seen[:, wave - 1] & (rng.random(people) > 1 / (1 + np.exp(-odds)))
    seen &= rng.random(seen.shape) >= gaps
    person, wave = np.nonzero(seen)
    return pd.DataFrame(
        {
            "id": [f"sub-{number:04}" for number in person],
            "wave": wave + 1,
            "group": np.array(["control", "patient"])[group[person]],
            "siblings": siblings[person],
            "site": rng.choice(["east", "north", "west"], people)[person],
            "age": (rng.uniform(8, 12, people)[person] + wave + rng.random(len(wave)) / 4).round(3),
            "y": y[seen].round(4),
        }
    )
