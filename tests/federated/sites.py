"""Ways to deal a table out to sites, for the tests and the benchmarks."""

import tempfile
from dataclasses import replace

import numpy as np

from evenveil.privacy.discovery.columns import from_schema
from evenveil.privacy.discovery.encoding import Encoding
from evenveil.privacy.discovery.features import field_of
from evenveil.tables.draft import draft_schema
from evenveil.tables.table import Table
from evenveil.tasks.demo import adult
from evenveil.tasks.train.data import audit_held_out

ADULT = {"target": "income", "positive": ">50K", "sensitive": ("sex",)}


def adult_parts():
    return [Table.of(part.frame.drop("split", "fnlwgt").get_columns()) for part in adult()]


def public_schema(table):
    """Stands in for a code book."""
    with tempfile.TemporaryDirectory() as folder:
        table.frame.write_csv(path := f"{folder}/table.csv")
        return replace(draft_schema(path, True, (), lambda _: None), public=True)


def unequal(table, seed=0):
    """Five sites, from 7% to 41% of the rows. The last holds three in ten women, and no man."""
    random = np.random.default_rng(seed)
    homes = random.choice(4, len(table), p=[0.45, 0.3, 0.17, 0.08])
    homes[(table["sex"] == "Female").to_numpy() & (random.random(len(table)) < 0.3)] = 4
    return {f"site {k + 1}": table.rows(homes == k) for k in range(5)}


def slanted(table, seed=0):
    """Five sites, of which two hold most of the well-paid men and few of the well-paid women."""
    random = np.random.default_rng(seed)
    typical = ((table["sex"] == "Male") == (table["income"] == ">50K")).to_numpy()
    slant = random.random(len(table)) < np.where(typical, 0.7, 0.25)
    homes = np.where(slant, random.integers(0, 2, len(table)), random.integers(2, 5, len(table)))
    return {f"site {k + 1}": table.rows(homes == k) for k in range(5)}


def equal(table, sites, rows=None):
    rows = rows or len(table) // sites
    return {f"site {k + 1}": table.rows(np.arange(k * rows, (k + 1) * rows)) for k in range(sites)}


def held_out(model, table):
    """Return the exact accuracy and parity gap."""
    audit = audit_held_out(model, table)
    gap = audit["attributes"][0]["gaps"]["demographic_parity"]
    return audit["overall"]["accuracy"]["value"], gap["value"]


def public_encoding(schema, names):
    """Encode these columns from a schema that describes them all."""
    columns = [replace(schema.column(name), name=name) for name in names]
    return Encoding(
        tuple(field_of(from_schema(c, 1.0), c, False) for c in columns), schema.notation
    )
