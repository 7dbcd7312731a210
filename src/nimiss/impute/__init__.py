"""Imputers for tables of phenotypes."""
