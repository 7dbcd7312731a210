"""`nimiss lme`."""

from nimiss.workflows.lme.command import fit_lme

__all__ = ["fit_lme"]
