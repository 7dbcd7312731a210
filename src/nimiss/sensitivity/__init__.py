"""How far a mixed model's conclusion depends on dropout being random."""
