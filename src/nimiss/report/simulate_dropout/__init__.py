from nimiss.report.simulate_dropout.layout import compose

__all__ = ["compose"]
