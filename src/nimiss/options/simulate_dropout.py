"""Options of the dropout simulation. The defaults are the population of Matta et al., Eq. 13."""

from itertools import pairwise
from numbers import Real
from typing import Annotated, Any, Literal, get_args

from nimiss.errors import InputError
from nimiss.options.base import Coerce, Names, Numbers, Options, Probability, choices, section, split_list, whole

MECHANISMS = ("covariate", "auxiliary", "mar", "mnar")
MAX_STRENGTH = 50
MAX_WAVES = 50
MIN_SUBJECTS, MAX_SUBJECTS = 8, 200_000
MAX_STUDIES = 1_000_000
MAX_VALUES = 10**10


def _within(low: float, high: float) -> Coerce:
    def check(value: Any) -> float:
        if not isinstance(value, Real) or not low <= float(value) <= high:
            raise ValueError(f"takes a number from {low:g} to {high:g}, not {value!r}.")
        return float(value)

    return Coerce(check)


def _for_each_wave(value: Any) -> tuple[float, ...]:
    """Unlike other lists, this one keeps a value that repeats."""
    items = split_list(value) if isinstance(value, str) else [value] if isinstance(value, Real) else value
    try:
        return tuple(map(float, items))
    except (TypeError, ValueError):
        raise ValueError(f"takes numbers separated by commas, not '{value}'.") from None


ForEachWave = Annotated[tuple[float, ...], Coerce(_for_each_wave), get_args(Numbers)[-1]]
Effect = Annotated[float, _within(-1e12, 1e12)]
Spread = Annotated[float, _within(0, 1e12)]


@section("Dropout")
class DropoutOptions(Options):
    mechanism: Annotated[Names, choices(*MECHANISMS)] = MECHANISMS
    """What dropout depends on: covariate (the group), auxiliary (something unrelated to the outcome),
    mar (the last value seen) or mnar (the next value, unseen). A list runs each."""
    strength: Names = ("1.1",)
    """Log odds of dropout per unit of what it depends on. A list, or a range such as 0:1.25. 0 is pure chance."""
    replications: Annotated[int, whole(2, MAX_STUDIES)] = 1000
    """Studies to simulate for each mechanism, strength and sample size."""
    subjects: Numbers = (200,)
    """People recruited. A list gives a power curve."""
    omit_covariate: bool = False
    """Leave the group out of the fitted model."""
    waves: ForEachWave = (0, 1, 2)
    """The time of each wave."""
    attrition: ForEachWave = (0.1, 0.15)
    """The share who leave after each wave at strength 0. The last value holds for later waves."""
    group_share: Probability = 0.5
    """The share of people in group 1."""
    beta1: Effect = 5.5
    """The mean at time 0."""
    beta2: Effect = -1.75
    """The slope of group 0."""
    beta3: Effect = 0.75
    """The slope of group 1, less that of group 0."""
    psi11: Spread = 1.25
    """The SD of people's intercepts."""
    psi22: Spread = 0.5
    """The SD of people's slopes."""
    rho21: Annotated[float, _within(-1, 1)] = -0.3
    """The correlation of intercepts and slopes."""
    sigma: Annotated[float, _within(1e-12, 1e12)] = 1.0
    """The residual SD."""
    se: Literal["observed", "expected"] = "observed"
    """Standard errors from observed information, or expected, as in lme4."""
    alpha: Probability = 0.05
    """The level of the tests. Intervals have confidence 1 - alpha."""

    @property
    def sample_sizes(self) -> list[int]:
        return sorted({int(size) for size in self.subjects})

    @property
    def strength_ranges(self) -> list[tuple[float, float]]:
        """The lowest and highest strength of each condition: the same, unless a range was given."""
        ranges = []
        for text in self.strength:
            try:
                ends = [float(end) for end in text.split(":")]
            except ValueError:
                ends = []
            is_range = len(ends) == 2 and ends[0] < ends[1] and len(self.strength) == 1
            if not (len(ends) == 1 or is_range) or not all(abs(end) <= MAX_STRENGTH for end in ends):
                raise InputError(
                    f"--strength takes numbers from -{MAX_STRENGTH} to {MAX_STRENGTH}, such as 0.2,1.1, "
                    f"or one rising range, such as 0:1.25, not '{','.join(self.strength)}'."
                )
            ranges.append((ends[0], ends[-1]))
        return sorted(set(ranges))

    def check(self) -> None:
        super().check()
        self.require("mechanism", "at least one of " + ", ".join(MECHANISMS))
        self.require("strength", "a number, a list or a range")
        self.require("subjects", "the number of people recruited")
        self.require("attrition", "the share who leave after each wave")
        if not 2 <= len(self.waves) <= MAX_WAVES or not all(
            -1e9 < one < later < 1e9 for one, later in pairwise(self.waves)
        ):
            raise InputError(f"--waves takes 2 to {MAX_WAVES} rising times, such as 0,1,2.")
        if not all(0 <= share <= 1 for share in self.attrition):
            raise InputError("--attrition takes shares from 0 to 1: write 15% as 0.15.")
        if len(self.attrition) >= len(self.waves) and self.attrition != DropoutOptions.attrition:
            raise InputError(f"--attrition has {len(self.attrition)} values. Give one for each wave but the last.")
        if any(low < high for low, high in self.strength_ranges) and self.replications < 100:
            raise InputError("A range of --strength needs at least 100 --replications.")
        self._check_size()

    def _check_size(self) -> None:
        if not all(size == int(size) and MIN_SUBJECTS <= size <= MAX_SUBJECTS for size in self.subjects):
            raise InputError(f"--subjects takes whole numbers from {MIN_SUBJECTS} to {MAX_SUBJECTS:,}.")
        fewest = self.sample_sizes[0]
        if not 2 <= round(fewest * self.group_share) <= fewest - 2:
            raise InputError(f"--group-share leaves under two of {fewest} people in a group. Raise --subjects.")
        for_each_size = len(self.mechanism) * len(self.strength_ranges) * self.replications
        studies, values = for_each_size * len(self.sample_sizes), for_each_size * sum(self.subjects) * len(self.waves)
        if studies > MAX_STUDIES or values > MAX_VALUES:
            raise InputError(
                f"That is {studies:,} studies with {values:,.0f} values, and the limits are {MAX_STUDIES:,} and "
                f"{MAX_VALUES:,}. Lower --replications, or shorten a list."
            )
