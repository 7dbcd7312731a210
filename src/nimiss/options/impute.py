"""The imputers' names, and the options of `nimiss impute`."""

from typing import Annotated

from nimiss.errors import InputError, suggestion
from nimiss.options.base import Names, Text, section, whole
from nimiss.options.connectomes import ConnectomeOptions

PHENOTYPE_IMPUTERS = ("pca", "pmm", "forest", "mean")


@section("Imputation")
class ImputeOptions(ConnectomeOptions):
    method: Text = None
    """A table: pca (default), pmm, forest, mean. Connectomes: task-average (default), mean, constant, rmc, knn."""
    columns: Names = ()
    """The table's columns to fill; globs such as "nih_*" work. Default: those of numbers, and --factors."""
    auxiliary: Names = ()
    """Further columns that help to fill them, and stay as they are."""
    components: Annotated[int | None, whole(0, 1000)] = None
    """Components of pca. Default: by generalised cross-validation."""
    id: Text = None
    """The table's column of people, each of whom must have one row. Default: the usual ID column."""

    def check(self) -> None:
        super().check()
        if self.components is not None and self.method not in (None, "pca"):
            raise InputError("--components belongs to --method pca. Leave it out, or choose that method.")

    def method_among(self, names: tuple[str, ...], kind: str) -> str:
        """The chosen method, or the first of `names`."""
        if self.method is not None and self.method not in names:
            raise InputError(f"--method has no '{self.method}' for {kind}. {suggestion(self.method, names)}")
        return self.method or names[0]
