"""The imputers' names, and the options of `nimiss impute`."""

PHENOTYPE_IMPUTERS = ("pca", "pmm", "forest", "mean")
