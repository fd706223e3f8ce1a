"""Federated training."""

from evenveil.catalogue.shorthand import entries

_ANY = "(epsilon, delta)-DP for a row, a person at a site or a site"
_entry = entries(
    "federated",
    "evenveil.federated",
    {"simulate": (None, _ANY), "average_module": (None, "(epsilon, delta)-DP for a row or a site")},
)
_local = entries(
    "federated",
    "evenveil.federated",
    {"simulate": (None, "(epsilon, delta)-DP for a row or a person at a site")},
)

METHODS = (
    _entry(
        "federated-scorecard",
        "simulate",
        "after Bonawitz 2017, Bell 2020, Hardt 2016",
        "The private and fair scorecard from masked sums, with the noise shared among the sites.",
    ),
    _entry(
        "paillier-aggregation",
        "simulate",
        "after Kim 2019, Paillier 1999",
        "The same sums under Paillier's cipher, of which a key holder decrypts only the total.",
        aggregation="paillier",
    ),
    _entry(
        "fedavg",
        "simulate",
        "McMahan 2017, Geyer 2017, Sarhan 2020",
        "Averages linear models, with noise in each site's steps or on clipped updates.",
        method="fedavg",
    ),
    _entry(
        "fedavg-network",
        "average_module",
        "McMahan 2017, Abadi 2016, Sarhan 2020",
        "Averages a torch module that each site trains by DP-SGD.",
    ),
    _entry(
        "fedavg-clipped-updates",
        "average_module",
        "after Geyer 2017, Sarhan 2020",
        "Averages clipped updates of a torch module, with noise that hides a whole site.",
        unit="site",
    ),
    _local(
        "fairfed",
        "simulate",
        "after Ezzeldin 2021, Kamiran 2012",
        "Each site reweighs its rows, and counts for less the further its gap is from the whole.",
        method="fairfed",
    ),
    _local(
        "fair-student",
        "simulate",
        "after Padala 2021",
        "Each site trains a private, fair teacher, and private students of it are averaged.",
        method="fair-student",
    ),
    _local(
        "team-game",
        "simulate",
        "after Zhang 2020",
        "Learns which sites should join a round, from one reward for accuracy and fairness.",
        method="team-game",
    ),
)
