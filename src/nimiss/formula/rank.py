"""Which columns of a matrix add nothing to those before them."""

import numpy as np

from nimiss.errors import InputError, counted, listing

_TOLERANCE = 1e-9


def independent_columns(matrix: np.ndarray) -> list[int]:
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    basis = np.empty((len(triangle), 0))
    kept = []
    for position, vector in enumerate(triangle.T):
        rest = vector - basis @ (basis.T @ vector)
        rest -= basis @ (basis.T @ rest)  # a second pass removes the first one's rounding
        if np.linalg.norm(rest) > _TOLERANCE * np.linalg.norm(vector):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(position)
    return kept


def require_full_rank(x: np.ndarray, names: tuple[str, ...]) -> None:
    if len(x) < len(names):
        raise InputError(f"The formula has {len(names)} coefficients for {counted(len(x), 'row')}. Use fewer terms.")
    kept = independent_columns(x)
    redundant = [position for position in range(len(names)) if position not in kept]
    if not redundant:
        return
    first, norms = redundant[0], np.linalg.norm(x, axis=0)
    if norms[first] == 0:
        cause = f"{names[first]} is 0 in every row that can be used"
    else:
        weights = np.linalg.lstsq(x[:, kept] / norms[kept], x[:, first] / norms[first])[0]
        makers = [names[position] for position, weight in zip(kept, weights, strict=True) if abs(weight) > 1e-6]
        cause = f"{names[first]} is a combination of {listing(makers)}"
    raise InputError(
        f"The data cannot estimate {listing(names[position] for position in redundant)}: {cause}. "
        "Remove a term from the formula, or merge levels that have no rows."
    )
