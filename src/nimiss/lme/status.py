"""How a fit ended. A failed fit is a status, so one bad voxel stops nothing."""

from enum import IntEnum


class Status(IntEnum):
    """The numbers stand in status maps, so they never change."""

    OK = 1
    SINGULAR = 2  # a valid fit, with a variance on the boundary or not identified
    TOO_FEW_ROWS = 3
    CONSTANT = 4  # or explained in full by the fixed effects
    NO_RESIDUAL = 5  # the random effects explain it in full, as when it never changes within a person
    NOT_CONVERGED = 6

    @property
    def label(self) -> str:
        return self.name.lower()
