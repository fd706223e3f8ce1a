"""Take the bank marketing table from a database to a model that is served and monitored.

    python examples/bank_in_production.py FOLDER

FOLDER holds bank-full.csv.gz (Moro, Laureano and Cortez 2011), whose calls are in order of time.
This needs the extras sql and serve. It writes to the current folder.
"""

import json
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import polars as pl

EVENVEIL = [sys.executable, "-m", "evenveil"]
DATABASE = "sqlite:///bank.db"
PERIOD = 15_000  # calls
KNOWN = "age, job, marital, education, balance, housing, loan, contact, campaign, pdays, poutcome"
NEW_ROWS = "FROM calls WHERE id % 3 = 0"


def evenveil(line):
    print(f"$ evenveil {line}", flush=True)
    return subprocess.check_output([*EVENVEIL, *shlex.split(line)], text=True)


def fill_database(folder):
    """A call's length is known only once it is over, so it is left out."""
    calls = pl.read_csv(Path(folder, "bank-full.csv.gz"), separator=";").with_row_index("id")
    calls = calls.select("id", *KNOWN.split(", "), "y", period=1 + calls["id"] // PERIOD)
    with closing(sqlite3.connect("bank.db")) as database, database:
        database.execute("DROP TABLE IF EXISTS calls")
        database.execute(f"CREATE TABLE calls ({', '.join(calls.columns)})")
        marks = ", ".join("?" * calls.width)
        database.executemany(f"INSERT INTO calls VALUES ({marks})", calls.rows())


def train():
    """Call the likeliest fifth, at the same rate whatever their marital status."""
    if not Path("bank.ledger").exists():
        evenveil("ledger bank.ledger --epsilon 3.5")
    query = f"SELECT {KNOWN}, y FROM calls WHERE period = 1 AND id % 3 > 0"
    evenveil(
        f"train {DATABASE} --query '{query}' --target y --positive yes --sensitive marital "
        "--select 0.2 --epsilon 1 --ledger bank.ledger --out bank.evenveil"
    )
    evenveil("export bank.evenveil --to card --purpose 'Whom to offer a deposit.' --out card.html")


def decide_in_the_database(count):
    evenveil("export bank.evenveil --to sql --table calls --out bank.sql")
    scored = Path("bank.sql").read_text("utf-8")
    with closing(sqlite3.connect("bank.db")) as database:
        database.row_factory = sqlite3.Row
        query = f"SELECT * FROM ({scored}) WHERE id % 3 = 0 ORDER BY id LIMIT {count}"
        return [dict(row) for row in database.execute(query)]


def decide_over_http(rows):
    command = [*EVENVEIL, "serve", "bank.evenveil", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if line.startswith("Listening on"))
            port = int(said.rpartition(":")[2])
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as client:
                body = json.dumps({"rows": rows})
                client.request("POST", "/decide", body, {"Content-Type": "application/json"})
                return json.load(client.getresponse())["rows"]
        finally:
            server.terminate()


def monitor():
    found = evenveil(
        f"monitor bank.evenveil {DATABASE} --query 'SELECT * {NEW_ROWS} AND period <= 3' "
        "--by period --target y --report monitor.html --json"
    )
    return json.loads(found)["periods"]


def main(folder):
    fill_database(folder)
    train()
    rows = decide_in_the_database(200)
    answers = decide_over_http(rows)
    same = sum(a["decision"] == row["decision"] for a, row in zip(answers, rows, strict=True))
    print(f"The database and the server agree on {same} of {len(rows)} decisions.")
    for period in monitor():
        print(f"Drift in period {period['period']}: {', '.join(period['drifted']) or 'none'}")


if __name__ == "__main__":
    main(sys.argv[1])
