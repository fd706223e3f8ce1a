"""Flags that several commands share, so that each means one thing."""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from evenveil._base.errors import InputError

Data = Annotated[Path, Parameter(help="A CSV, TSV, gzip, Parquet or xlsx file.")]
Parts = Annotated[
    Path, Parameter(help="CSV, TSV, gzip, Parquet or xlsx files, or folders of them: one table.")
]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler, whose workers read the files.")
]
Positive = Annotated[
    str | None,
    Parameter(
        allow_leading_hyphen=True,
        help="The label that counts as positive. Needed unless labels are 0/1, -1/1 or true/false.",
    ),
]
Check = Annotated[
    bool, Parameter(help="Exit with 1 if the verdict is fail and 3 if it is inconclusive.")
]
Model = Annotated[Path, Parameter(help="A model file written by train.")]
Sensitive = Annotated[
    list[str], Parameter(help="A column of groups. Repeat it for several; they are intersected.")
]
Delta = Annotated[float, Parameter(help="The δ of the guarantee. Default: 1e-6.")]
SchemaFile = Annotated[Path | None, Parameter(help="A TOML schema; see evenveil schema.")]
Person = Annotated[
    str | None,
    Parameter(
        help="A column of ids, where people have several rows. Intervals then allow for "
        "that, and an epsilon protects each person."
    ),
]
RowsPerPerson = Annotated[
    int, Parameter(help="How many of a person's rows to use; noise grows with it. Default: 1.")
]
LedgerFile = Annotated[Path | None, Parameter(help="A ledger to charge; see evenveil ledger.")]
Ids = Annotated[
    str | None,
    Parameter(name="--id", help="A column of ids that keys randomised decisions."),
]
ReportFile = Annotated[Path | None, Parameter(help="Write an HTML report here.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON and nothing else.")]
Settings = Annotated[
    list[str] | None,
    Parameter(name="--set", help="A setting of the method, as NAME=VALUE. Repeat it for several."),
]


def read_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Read each value as JSON, or else as text."""
    found = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as strength=0.5, not {pair!r}.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except (ValueError, RecursionError):
            value = None if text == "None" else text
        found[name.strip().replace("-", "_")] = value
    return found
