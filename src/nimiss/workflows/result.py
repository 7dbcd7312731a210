"""What the Python functions return."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nimiss.data.findings import Findings
from nimiss.errors import InputError, suggestion
from nimiss.io.folder import OutputFolder, read_record
from nimiss.io.results import read_written_table, write_findings
from nimiss.parallel import allocated_cores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """Each table of the result folder is an attribute, such as `result.fixed`."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    def __getattr__(self, name: str) -> Any:
        tables, arrays = (self.findings.tables, self._arrays()) if "findings" in vars(self) else ({}, {})
        if name in arrays:
            return arrays[name]
        if name not in tables:
            raise AttributeError(f"This result has no table '{name}'. {suggestion(name, tables)}")
        return self.findings.table(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.findings.tables, *self._arrays()]

    def _arrays(self) -> dict[str, Any]:
        """Those of the .npz files at the top of the folder, such as imputed `edges`."""
        archives = self.findings.archives
        return {name: array for path in archives if "/" not in path for name, array in archives[path].items()}

    def __repr__(self) -> str:
        findings = self.findings
        return "\n".join([*findings.headline, *findings.cautions, "Tables: " + ", ".join(findings.tables)])

    def _repr_html_(self) -> str:
        from nimiss.report.html import notebook_html

        return notebook_html(self.findings)

    def plot(self, name: str | None = None) -> "Figure":
        """A figure of the report, by the name of its file under `figures/`. Default: the main one."""
        from nimiss.report.html import draw, plots

        available = {plot.name: plot for plot in plots(self.findings)}
        if not available:
            raise InputError("This result has nothing to draw.")
        if name is not None and name not in available:
            raise InputError(f"This result has no figure '{name}'. {suggestion(name, available)}")
        return draw(available[name or next(iter(available))])

    def image(self, stat: str, term: str | None = None, analysis: str | None = None) -> Any:
        """A map as a nibabel image, by its entry in `maps/index.tsv`. Default: the first analysis."""
        from nimiss.io.maps import to_image

        maps, space = self.findings.maps, self.findings.space
        if not maps or space is None:
            raise InputError("This result has no maps: its outcomes were not images.")
        for field, wanted in (("analysis", analysis or maps[0].analysis), ("stat", stat), ("term", term)):
            known = [getattr(item, field) for item in maps]
            if wanted not in known:
                raise InputError(f"No such map has the {field} '{wanted}'. {suggestion(str(wanted), known)}")
            maps = [item for item in maps if getattr(item, field) == wanted]
        return to_image(space, maps[0].values())

    def save(self, folder: str | Path, *, overwrite: bool = False, report: bool = True) -> Path:
        """Write the folder that the command would have written."""
        output = OutputFolder(folder, overwrite)
        try:
            output.claim("python", map(Path, self.findings.provenance["inputs"]))
            publish(self.findings, output, report)
        finally:
            output.release(keep_chunks=False)
        return output.path


def publish(findings: Findings, folder: OutputFolder, report: bool) -> None:
    def write(staged: Path) -> None:
        write_findings(findings, staged, findings.options.jobs or allocated_cores())
        if report:
            from nimiss.report.html import write_report

            write_report(findings, staged)

    said = {"headline": findings.headline, "cautions": findings.cautions, "notes": findings.notes}
    folder.publish(write, findings.provenance | said)


@dataclass(frozen=True)
class SavedResults:
    run: dict[str, Any]  # run.json
    tables: dict[str, pd.DataFrame]  # by path without the ending: "fixed", "maps/index"
    files: list[Path]  # every file of the run, maps and models too


def read_results(folder: str | Path) -> SavedResults:
    """Open a result folder that this or an earlier release wrote."""
    folder = Path(folder)
    record = read_record(folder)
    if absent := [name for name in record["files"] if not (folder / name).is_file()]:
        raise InputError(f"{folder} is not whole: {absent[0]} is gone.")
    names = [name for name in record["files"] if name.endswith(".tsv")]
    tables = {name.removesuffix(".tsv"): read_written_table(folder / name) for name in names}
    return SavedResults(record, tables, [folder / name for name in record["files"]])
