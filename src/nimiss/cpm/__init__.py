"""Connectome-based prediction with missing scans and phenotypes."""
