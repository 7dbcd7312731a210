from nimiss.report.cpm.layout import compose

__all__ = ["compose"]
