"""Figures and the HTML report, one file a command."""
