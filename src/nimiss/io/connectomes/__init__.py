"""Connectomes as labs save them, one file a format. `read.py` chooses the reader."""
