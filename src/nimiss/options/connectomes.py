"""Options that say how connectomes are read."""

from typing import Annotated, Literal

from nimiss.options.base import Names, Source, TableOptions, Text, between, section


@section("Connectomes")
class ConnectomeOptions(TableOptions):
    tasks: Names = ()
    """The tasks of the connectomes to use. Default: all."""
    session: Text = None
    """The session to use, where connectomes have several."""
    atlas: Text = None
    """The atlas to use, where an XCP-D folder has several."""
    variable: Text = None
    """The variable of a .mat or .npz file that holds the connectomes."""
    triangle: Literal["upper", "lower"] = "upper"
    """Which triangle a vector of edges holds, row by row. nilearn writes the lower."""
    fisher_z: bool = False
    """The connectomes hold raw correlations: take Fisher's z. XCP-D's files always get it."""
    subject_ids: Source = None
    """A file with one ID a line, such as HCP's subjectIDs.txt, for connectomes that have no labels."""
    motion: Source = None
    """A table with each scan's mean_fd."""
    max_fd: Annotated[float | None, between(0)] = None
    """Scans with more motion than this, in mm, count as missing."""
    nodes: Source = None
    """A table of node names, networks and coordinates, for figures."""
