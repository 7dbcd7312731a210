"""Which people may exchange phenotypes under the null hypothesis."""

import numpy as np

from nimiss.cpm.folds import by_first_appearance

LARGEST_FAMILY = 10  # a larger group is a site


class Shuffler:
    """People swap only within their stratum. A family swaps whole with one of the same make-up; a site stays put."""

    def __init__(self, strata: np.ndarray, groups: np.ndarray) -> None:
        self._strata, self._groups = strata, by_first_appearance(groups)
        members = np.lexsort((strata, self._groups))
        make_ups = np.split(strata[members], np.cumsum(np.bincount(self._groups))[:-1])
        kinds: dict[object, int] = {}
        keys = [group if len(make_up) > LARGEST_FAMILY else make_up.tobytes() for group, make_up in enumerate(make_ups)]
        self._kinds = np.array([kinds.setdefault(key, len(kinds)) for key in keys])[self._groups]
        self._seats = np.lexsort((strata, self._groups, self._kinds))
        self._group_count = len(make_ups)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Count × people: whose phenotypes each person gets."""
        keys = rng.random((count, len(self._strata) + self._group_count))
        within, between = keys[:, : len(self._strata)], keys[:, len(self._strata) :][:, self._groups]
        if self._group_count == len(self._strata):
            drawn = np.argsort(self._kinds + between, axis=1)
        else:
            drawn = np.lexsort((self._strata + within, self._kinds + between), axis=1)
        orders = np.empty_like(drawn)
        orders[:, self._seats] = drawn
        return orders
