"""Runs the MAR fit and the chosen methods at every outcome.

A method is a function (plan, question, MAR reference) -> arrays whose first axis is the outcome.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nimiss.compiled import kernel
from nimiss.data.outcomes import Chunk, Outcomes
from nimiss.lme.fit import chunk_size
from nimiss.parallel import Arrays, Runner
from nimiss.sensitivity.pattern_mixture import pattern_mixture
from nimiss.sensitivity.plan import NEVER_SEEN, Plan, Question, Reference, dropped_out
from nimiss.sensitivity.selection import selection
from nimiss.sensitivity.shared_parameter import shared_parameter
from nimiss.sensitivity.tipping import tipping

METHODS: dict[str, Callable[[Plan, Question, Reference], Arrays]] = {
    "tipping": tipping,
    "pattern-mixture": pattern_mixture,
    "selection": selection,
    "shared-parameter": shared_parameter,
}
JOINT_METHODS = ("selection", "shared-parameter")
_CHUNK_CELLS = 2_000_000  # planned rows × coefficients × outcomes
_FEWEST_IN_A_CHUNK = 16


def analyse(
    plan: Plan, question: Question, methods: Sequence[str], outcomes: Outcomes, runner: Runner
) -> dict[str, Arrays]:
    """The arrays of "mar" and of each method."""
    size = min(chunk_size(plan.seen_design), max(_FEWEST_IN_A_CHUNK, _CHUNK_CELLS // plan.design.x.size))
    parts = list(runner.map("Sensitivity", _analyse_chunk, (plan, question, methods), outcomes.chunks(size)))
    answers: dict[str, Arrays] = {}
    for key in list(parts[0]):
        method, name = key.split(".")
        answers.setdefault(method, {})[name] = np.concatenate([part.pop(key) for part in parts])
    return answers


def reference(plan: Plan, question: Question, y: np.ndarray) -> Reference:
    fits = plan.seen_model.fit(y, reml=question.reml, observed=question.observed)
    visit = np.floor(plan.position).astype(np.int32)
    sd, reached = _survey(np.ascontiguousarray(y), plan.design.subjects, visit, plan.people)
    return Reference(y, fits, *fits.t_tests(question.contrasts), sd, reached)


def _analyse_chunk(shared: tuple[Plan, Question, Sequence[str]], chunk: Chunk) -> Arrays:
    plan, question, methods = shared
    mar = reference(plan, question, chunk.load())
    found = {name: getattr(mar, name) for name in ("estimate", "se", "df", "sd")}
    found |= {"status": mar.fits.status, "dropouts": dropped_out(mar.reached, plan.visits).sum(axis=0)}
    answers = {"mar": found} | {method: METHODS[method](plan, question, mar) for method in methods}
    return {f"{method}.{name}": values for method, arrays in answers.items() for name, values in arrays.items()}


@kernel
def _survey(y: np.ndarray, subjects: np.ndarray, visit: np.ndarray, people: int) -> tuple[np.ndarray, np.ndarray]:
    """Each outcome's SD, and the last planned visit that each person reached in it."""
    rows, m = y.shape
    count, total, squares = np.zeros(m), np.zeros(m), np.zeros(m)
    reached = np.full((people, m), NEVER_SEEN, np.int32)
    for row in range(rows):
        person, row_visit = subjects[row], visit[row]
        for j in range(m):
            seen = not np.isnan(y[row, j])
            count[j] += 1.0 if seen else 0.0
            total[j] += y[row, j] if seen else 0.0
            reached[person, j] = max(reached[person, j], row_visit if seen else NEVER_SEEN)
    for j in range(m):
        total[j] /= count[j]
    for row in range(rows):
        for j in range(m):
            squares[j] += 0.0 if np.isnan(y[row, j]) else (y[row, j] - total[j]) ** 2
    for j in range(m):
        squares[j] = np.sqrt(squares[j] / (count[j] - 1)) if squares[j] > 0 else np.nan
    return squares, reached
