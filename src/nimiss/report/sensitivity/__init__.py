from nimiss.report.sensitivity.layout import compose

__all__ = ["compose"]
