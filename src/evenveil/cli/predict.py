"""`evenveil predict`."""

from pathlib import Path

from evenveil._base.atomic import check_outputs
from evenveil.cli import flags
from evenveil.cli.output import progress_bar, tell, warn


def run(
    model: flags.Model,
    data: flags.Data,
    /,
    *,
    out: Path,
    ids: flags.Ids = None,
    explain: bool = False,
    schema: flags.SchemaFile = None,
) -> None:
    """Write a score, a probability and a decision for each row.

    Parameters
    ----------
    out
        Write the decisions here, as CSV, TSV, gzip, Parquet or xlsx.
    explain
        Add each decision's three main reasons and the rule that was applied. Scorecards only.
    """
    from evenveil.tables.schema import as_schema
    from evenveil.tables.writing import write_table
    from evenveil.tasks.opening import open_model
    from evenveil.tasks.predict import predict_file

    check_outputs([out], [model, data, schema])
    with progress_bar("Decide the rows"):
        decided = predict_file(open_model(model), data, as_schema(schema), ids, explain, warn)
        write_table(decided, out)
    tell(f"Wrote {decided.height:,} decisions to {out}")
