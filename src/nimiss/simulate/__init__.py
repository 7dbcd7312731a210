"""Generated studies, missingness mechanisms and the papers' experiments."""
