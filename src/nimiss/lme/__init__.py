"""Exact linear mixed models at many outcomes."""
