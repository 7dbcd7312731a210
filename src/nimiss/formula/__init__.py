"""Every expression that a user types: formulas, filters and contrasts."""
