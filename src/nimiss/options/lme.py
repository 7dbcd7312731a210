from typing import Annotated, Literal

from nimiss.options.base import Probability, Repeatable, section, whole
from nimiss.options.study import ModelOptions


@section("Inference")
class LmeOptions(ModelOptions):
    permutations: Annotated[int, whole(1, 100_000)] = 1000
    """Sign flips, or simulated fields, for the family-wise inference of --test."""
    cluster_p: Probability = 0.005
    """The two-sided p that forms clusters."""
    cluster_method: Literal["flip", "acf"] = "flip"
    """Cluster inference by sign flips, or by simulating fields as smooth as the residuals (volumes only)."""
    connectivity: Literal["faces", "edges", "corners"] = "faces"
    """How voxels touch."""
    compare: Repeatable = ()
    """A smaller nested formula, for likelihood-ratio tests up to --formula. Repeatable, smallest first."""
