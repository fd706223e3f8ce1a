"""Bad input exits with 2 and one message, spends nothing and overwrites nothing."""

import shlex

import pytest

import evenveil as ev

LABELS = "--target repaid --positive yes --sensitive sex"
PAID = "--epsilon 1 --ledger ledger.db --report kept.html"
TRAIN = f"train loans.csv {LABELS} {PAID} --out kept.evenveil"
AUDIT = f"audit loans.csv {LABELS} {PAID} --prediction decision"
PREDICT = "predict loans.evenveil loans.csv --out kept.csv"

EITHER = [
    ("--sensitive sex", "--sensitive sexe", "Did you mean 'sex'"),
    ("--target repaid", "--target zzz", "Its columns are"),
    ("--sensitive sex", "", "--sensitive"),
    ("--positive yes", "--positive ?", "blank"),
    *(("--epsilon 1", f"--epsilon={odd}", "epsilon must be") for odd in (0, -1, "nan", "inf")),
    ("--epsilon 1", "--epsilon one", "--epsilon"),
    ("--epsilon 1", "--epsilon 3", "too little budget"),
    ("--epsilon 1", "--epsilon 1 --delta 0.5", "delta must be"),
    ("--epsilon 1", "--epsilon 1 --max-gap 5", "from 0 to 1"),
    ("--epsilon 1", "--epsilon 1 --fairness parity!", "not known"),
    ("--epsilon 1", "--epsilon 1 --person nobody", "no column 'nobody'"),
    ("--epsilon 1", "--epsilon 1 --rows-per-person 2", "identifies each person"),
    ("--epsilon 1", "--epsilon 1 --schema draft.toml", "public = false"),
    ("--epsilon 1", "--epsilon 1 --schema loans.csv", "Cannot use the schema"),
    ("--epsilon 1", "--epsilon 1 --colour", "--colour"),
    ("loans.csv", "absent.csv", "no file absent.csv"),
    ("loans.csv", "empty.csv", "empty"),
    ("loans.csv", "damaged.parquet", "damaged"),
    ("ledger.db", "absent.db", "no ledger"),
    ("ledger.db", "empty.csv", "not an evenveil ledger"),
    ("kept.html", "nowhere/report.html", "folder does not exist"),
    ("kept.html", "loans.csv", "already used"),
    ("kept.html", "ledger.db", "already used"),
]
CASES = [
    *(
        (command.replace(old, new), cause)
        for command in (TRAIN, AUDIT)
        for old, new, cause in EITHER
    ),
    (f"{TRAIN} --drop incme", "Did you mean 'income'"),
    (f"{TRAIN} --test cut.csv", "cut off"),
    (f"{TRAIN} --method magic", "magic"),
    (f"{AUDIT} --model loans.evenveil", "exactly one"),
    (f"{AUDIT} --threshold 0.5", "go together"),
    (f"{AUDIT} --sensitive SEX", "twice"),
    (AUDIT.replace("--prediction decision", "--score score --threshold nan"), "finite"),
    (AUDIT.replace("--prediction decision", "--model cut.evenveil"), "damaged"),
    (AUDIT.replace("--epsilon 1", ""), "not private"),
    (f"audit loans.csv {LABELS} --prediction score", "--threshold"),
    (f"audit loans.csv {LABELS} --score job --threshold 1", "no score"),
    ("audit loans.csv --sensitive sex --prediction decision", "--positive"),
    ("audit loans.csv --sensitive sex --prediction decision --positive yse", "yse"),
    (PREDICT.replace("loans.evenveil", "cut.evenveil"), "damaged"),
    (PREDICT.replace("loans.evenveil", "loans.csv"), "not an evenveil model"),
    (PREDICT.replace("loans.csv", "narrow.csv"), "no column 'income'"),
    (PREDICT.replace("kept.csv", "loans.csv"), "already used"),
    (PREDICT.replace("kept.csv", "out.json"), "Cannot write"),
    (f"{PREDICT} --id nobody", "no column 'nobody'"),
    ("inspect absent.evenveil", "no model file"),
    ("inspect cut.evenveil --report kept.html", "damaged"),
    ("schema empty.csv", "empty"),
    ("schema loans.csv --out draft.toml", "exists"),
    ("schema loans.csv --names a,b", "2 names"),
    ("ledger ledger.db --epsilon 9", "cannot be changed"),
    ("ledger new.db --epsilon nan", "positive, finite"),
    ("ledger loans.csv --epsilon 1", "Cannot use the ledger"),
    ("ledger cut.db", "Cannot use the ledger"),
    ("demo --out loans.csv", "loans.csv"),
    ("trian", "trian"),
]


@pytest.mark.parametrize(("command", "cause"), CASES, ids=[command for command, _ in CASES])
def test_bad_input(cli, folder, loans, command, cause):
    ev.Ledger(folder / "ledger.db", 2)
    ev.Schema().save(folder / "draft.toml")
    files = dict.fromkeys(["kept.html", "kept.csv", "kept.evenveil"], b"kept") | {
        "empty.csv": b"",
        "cut.csv": loans.write_csv().encode()[:-16],
        "narrow.csv": loans.drop("income").write_csv().encode(),
        "damaged.parquet": b"PAR1",
        "cut.evenveil": (folder / "loans.evenveil").read_bytes()[:-99],
        "cut.db": (folder / "ledger.db").read_bytes()[:5000],
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    before = {path: path.read_bytes() for path in folder.iterdir()}

    result = cli(*shlex.split(command))
    assert (result.status, result.out) == (2, "")
    (message,) = result.err.splitlines()
    assert message.startswith("error: ")
    assert cause in message
    assert {path: path.read_bytes() for path in folder.iterdir()} == before  # the ledger too
