from nimiss.options.base import TableOptions
from nimiss.workflows.inputs.table import load_table
from nimiss.workflows.run import Run


def load(source, named=(), labels=(), paths=(), **options):
    options = TableOptions(**options)
    return load_table(source, options, Run(options), named=named, labels=labels, paths=paths)


def saved(folder, text, name="table.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


def as_lists(table):
    return {name: column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}
