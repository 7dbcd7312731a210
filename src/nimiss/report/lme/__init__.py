from nimiss.report.lme.layout import compose

__all__ = ["compose"]
