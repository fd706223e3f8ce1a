"""Real tables, split once into training and test rows. All but Adult need EVENVEIL_DATA."""

import os
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split


@dataclass
class Part:
    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series


# file, separator, target, positive, sensitive, dropped
_TABLES = {
    "law school": ("law_school.csv", ",", "pass_bar", 1, "race", []),
    "bank": ("bank-full.csv.gz", ";", "y", "yes", "marital", []),
    "diabetes": (
        "diabetes_130.csv.gz",
        ",",
        "readmitted",
        "NO",
        "gender",
        ["encounter_id", "patient_nbr"],
    ),
    "german": ("german.csv", ",", "credit", "good", "sex", ["personal_status_sex"]),
}


def _part(frame, target, positive, sensitive, dropped):
    features = frame.drop(columns=[target, sensitive, *dropped])
    return Part(features, (frame[target] == positive).astype(int), frame[sensitive])


def adult():
    """The standard split."""
    frame = pd.read_csv(resources.files("evenveil") / "data" / "adult.csv.gz")
    return [
        _part(frame[frame["split"] == split], "income", ">50K", "sex", ["fnlwgt", "split"])
        for split in ("train", "test")
    ]


def others():
    """Yield each table's name, and a random 70% and 30% of its rows."""
    folder = os.environ.get("EVENVEIL_DATA")
    for name, (file, separator, *roles) in _TABLES.items() if folder else ():
        frame = pd.read_csv(Path(folder) / file, sep=separator, low_memory=False)
        frame = frame[frame.groupby(roles[2])[roles[2]].transform("size") >= 50]
        parts = train_test_split(frame, test_size=0.3, random_state=0)
        yield name, [_part(part, *roles) for part in parts]
