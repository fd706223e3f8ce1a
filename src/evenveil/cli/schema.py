"""`evenveil schema`."""

from pathlib import Path

from evenveil._base import InputError, check_outputs, write_atomically
from evenveil.cli import flags
from evenveil.cli.output import tell


def run(
    data: flags.Data,
    /,
    *,
    out: Path | None = None,
    header: bool = False,
    no_header: bool = False,
    names: str | None = None,
    written: flags.Written = flags.Written(),
) -> None:
    """Draft a TOML schema from a table, to review and then declare public.

    Parameters
    ----------
    out
        Write the draft here instead of printing it. An existing file is not replaced.
    header
        The file has a header, even though a column's name is a number.
    no_header
        The file has no header. By default, a first row that holds a number is no header.
    names
        Names for the columns of a file with no header, separated by commas.
    """
    from evenveil.tables.draft import draft_schema

    if header and (no_header or names):
        raise InputError("--header cannot go with --no-header or --names.")
    source = written.table(data)
    check_outputs([out], [source])
    if out is not None and out.exists():
        raise InputError(
            f"{out} exists, and may hold your review. Remove it or choose another name."
        )
    listed = [name.strip() for name in names.split(",")] if names else []
    headed = header if header or no_header else None
    draft = draft_schema(source, headed, listed, tell, written.declared(header)).to_toml()
    if out is None:
        print(draft, end="")
    else:
        write_atomically(out, draft.encode())
    tell("This draft was read from the data and is not private. Review it, then set public = true.")
