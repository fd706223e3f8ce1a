from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenveil as ev
from evenveil.metrics import count, measure

ROW = st.tuples(
    st.sampled_from([0, 1, None]), st.integers(0, 1), st.sampled_from(["a", "B", "b", None])
)
ROWS = st.lists(ROW, min_size=1, max_size=30)


def counted(rows):
    y, decided, groups = map(list, zip(*rows, strict=True))
    return count(y, decided, sensitive_features=groups, pos_label=1)


def cells(counts):
    names = [*(name.lower() for name in counts.attributes[0].groups), None]
    return {
        ([0, 1, None][label], decision, names[group_id]): counts.values[group_id, label, decision]
        for group_id, label, decision in np.argwhere(counts.values)
    }


@given(st.lists(ROWS, min_size=1, max_size=4))
def test_batches_add_up_to_a_count_by_hand(batches):
    by_hand = Counter((y, d, g and g.lower()) for batch in batches for y, d, g in batch)
    assert cells(sum(map(counted, batches))) == by_hand


def test_measuring_the_sum_is_auditing_the_whole():
    rng = np.random.default_rng(0)
    y, decided = rng.integers(2, size=(2, 900))
    groups = np.sort(rng.integers(3, size=(900, 2)), axis=0)  # each batch lacks some groups
    parts = np.array_split(np.arange(900), 4)
    found = measure(sum(count(y[p], decided[p], sensitive_features=groups[p]) for p in parts))
    whole = ev.audit(y, decided, sensitive_features=groups).to_dict()
    assert found == {key: whole[key] for key in found}


def test_adding_up_over_a_column_is_leaving_it_out():
    y, decided, *groups = np.random.default_rng(1).integers(2, size=(5, 200))
    every = count(y, decided, sensitive_features=np.transpose(groups))
    two = count(y, decided, sensitive_features=np.transpose(groups[::2]))
    assert np.array_equal(every.over([0, 2]).values, two.values)


def test_counts_of_other_columns_do_not_add():
    sex, race = (count([1], [1], sensitive_features={name: ["a"]}) for name in ("sex", "race"))
    with pytest.raises(ev.InputError, match="same sensitive columns"):
        sex + race
