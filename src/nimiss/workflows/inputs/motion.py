"""--motion and --max-fd: scans that moved too much count as missing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nimiss.data.connectomes import Connectomes
from nimiss.errors import InputError, counted
from nimiss.io.connectomes.motion import look_up_motion
from nimiss.io.connectomes.scans import ScanFile
from nimiss.options.connectomes import ConnectomeOptions
from nimiss.workflows.run import Run


def screen_files(files: list[ScanFile], options: ConnectomeOptions, run: Run) -> list[ScanFile]:
    """The files with their motion. --motion goes before what a manifest or XCP-D says."""
    motion = np.array([file.motion for file in files])
    if options.motion is not None:
        scans = {role: [getattr(file, role) for file in files] for role in ("subject", "task", "session", "run")}
        given = look_up_motion(options.motion, scans, getattr(options, "id", None))
        motion = np.where(np.isnan(given), motion, given)
    noun = "run" if any(file.run for file in files) else "scan"
    _tell(motion, [file.subject for file in files], noun, options, run)
    return [replace(file, motion=value) for file, value in zip(files, motion.tolist(), strict=True)]


def screen_scans(connectomes: Connectomes, options: ConnectomeOptions, run: Run) -> Connectomes:
    """The connectomes with their motion. Only `present` shows what is excluded: see `blanked`."""
    if options.motion is None and options.max_fd is None:
        return connectomes
    present, subjects = connectomes.present, connectomes.subjects
    motion = _motion(connectomes, options)
    _tell(motion[present], [subjects[at] if subjects else None for at in np.nonzero(present)[0]], "scan", options, run)
    return replace(connectomes, motion=motion, present=present & ~(motion > (options.max_fd or np.inf)))


def blanked(connectomes: Connectomes, before: np.ndarray) -> Connectomes:
    """With NaN in the scans that were present `before` and no longer are."""
    if not (excluded := before & ~connectomes.present).any():
        return connectomes
    edges = connectomes.edges if connectomes.owned else connectomes.edges.copy()
    edges[excluded] = np.nan
    return replace(connectomes, edges=edges, owned=True)


def _motion(connectomes: Connectomes, options: ConnectomeOptions) -> np.ndarray:
    shape = connectomes.present.shape
    if options.motion is None:
        return np.full(shape, np.nan)
    if isinstance(options.motion, np.ndarray):
        if options.motion.shape != shape or options.motion.dtype.kind not in "fiu":
            raise InputError(f"An array of motion must be numbers, subjects × tasks: {shape[0]:,} × {shape[1]}.")
        return options.motion.astype(float)
    if connectomes.subjects is None:
        raise InputError("--motion needs to know whose each scan is. Give a table with IDs, or --subject-ids.")
    scans = {"subject": np.repeat(connectomes.subjects, shape[1]).tolist(), "task": connectomes.tasks * shape[0]}
    return look_up_motion(options.motion, scans, getattr(options, "id", None)).reshape(shape)


def _tell(motion: np.ndarray, subjects: Sequence[str | None], noun: str, options: ConnectomeOptions, run: Run) -> None:
    if options.max_fd is None:
        return
    unknown, above = np.isnan(motion), motion > options.max_fd
    if unknown.all():
        raise InputError("--max-fd needs each scan's motion. Give a table of subject, task and mean_fd with --motion.")
    if above.all():
        raise InputError(f"--max-fd {options.max_fd:g} leaves no scan: the least mean_fd is {motion.min():.3g} mm.")

    def whose(chosen: np.ndarray) -> list[str]:
        return list(dict.fromkeys(filter(None, (subjects[at] for at in np.flatnonzero(chosen).tolist()))))

    left_out = f"{above.sum():,} of {counted(len(motion), noun)}"
    run.say(f"Left out {left_out} for a mean displacement above {options.max_fd:g} mm.", whose(above))
    if unknown.any():
        run.say(f"Kept {counted(int(unknown.sum()), noun)} whose motion is unknown.", whose(unknown))
