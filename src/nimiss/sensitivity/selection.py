"""The selection model of Diggle and Kenward (1994): leaving depends on the value that would have been seen.

logit P(leave before visit k) = αₖ + η'w + ψ₁ y_last + ψ₂ yₖ
"""

from nimiss.parallel import Arrays
from nimiss.sensitivity.joint import fit_joint
from nimiss.sensitivity.plan import Plan, Question, Reference


def selection(plan: Plan, question: Question, mar: Reference) -> Arrays:
    return fit_joint(plan, question, mar, selection=True, psi=question.psi)
