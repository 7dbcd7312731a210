"""The shared-parameter model of Wu and Carroll (1988): leaving depends on the person's random effects.

logit P(leave before visit k) = αₖ + η'w + ψ₁ y_last + γ'b
"""

from nimiss.parallel import Arrays
from nimiss.sensitivity.joint import fit_joint
from nimiss.sensitivity.plan import Plan, Question, Reference


def shared_parameter(plan: Plan, question: Question, mar: Reference) -> Arrays:
    return fit_joint(plan, question, mar, selection=False)
