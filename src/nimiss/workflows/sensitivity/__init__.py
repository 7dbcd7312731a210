"""`nimiss sensitivity`."""

from nimiss.workflows.sensitivity.command import run_sensitivity

__all__ = ["run_sensitivity"]
