from nimiss.options.base import Names, Source, Text, section
from nimiss.options.study import StudyOptions


@section("Description")
class DescribeOptions(StudyOptions):
    subject: Text = None
    """The column of people. Default: the usual ID column."""
    visit: Text = None
    """The column of waves. Default: one called visit, wave, session_id, eventname or the like."""
    covariates: Names = ()
    """Columns that may explain who is missing. With --table, the default is its columns, if they are few."""
    table: Source = None
    """For connectomes: a table with one row for each person."""
    id: Text = None
    """Another name for --subject, as in cpm."""
