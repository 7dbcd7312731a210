"""Writes the tables of docs/reference.md from the options' own help: `python -m tests.make_reference`."""

from collections import defaultdict
from pathlib import Path

from nimiss.cli.app import app
from nimiss.options.base import SECTIONS

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
START = "<!-- The rest of this page is written by tests/make_reference.py. -->\n"


def commands():
    for name in ("lme", "sensitivity", "describe", "cpm", "apply", "impute", "demo"):
        yield name, app[name]
    for name in ("dropout", "connectomes", "phenotypes", "inclusion"):
        yield f"simulate {name}", app["simulate"][name]


def option_tables():
    takers = {heading: defaultdict(list) for heading in SECTIONS}
    for command, definition in commands():
        for argument in definition.assemble_argument_collection(parse_docstring=True):
            if argument.name.startswith("--"):
                parameter = argument.parameter
                choices = argument.get_choices()
                meaning = " ".join(parameter.help.split()) + (f" One of {', '.join(choices)}." if choices else "")
                meaning = meaning.replace("|", r"\|").replace("*", r"\*")
                row = (argument.name, meaning, f"`{parameter.show_default}`" if parameter.show_default else "")
                takers[parameter.group[-1].name][row].append(command)
    everyone = [name for name, _ in commands()]
    lines = []
    for heading, rows in takers.items():
        users = [name for name in everyone if any(name in names for names in rows.values())]
        whom = "every command" if users == everyone else listed(users)
        lines += ["", f"### {heading}", "", f"For {whom}.", "", "| Option | Meaning | Default |", "|---|---|---|"]
        for (name, meaning, default), names in rows.items():
            only = "" if names == users else f" *In {listed(names)}.*"
            lines.append(f"| `{name}` | {meaning}{only} | {default} |")
    return "\n".join(lines) + "\n"


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def page():
    return PAGE.read_text(encoding="utf-8").partition(START)[0] + START + option_tables()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
