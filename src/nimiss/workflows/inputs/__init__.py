"""The loading that commands share: read, match by label, check, and say what was found."""
