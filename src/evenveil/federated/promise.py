"""Whom a federation's guarantee trusts, in words."""

from evenveil.federated.masks import Opener
from evenveil.federated.roster import Roster
from evenveil.privacy.guarantee import NoGuarantee

NOT_PRIVATE = NoGuarantee(
    "training",
    "The sites added next to no noise. Secure aggregation hides their parts, but the sums and the "
    "model can still reveal their rows.",
    "Give an epsilon.",
)


def trust(roster: Roster, opener: Opener) -> tuple[str, list[str]]:
    """Return who is trusted, and the assumptions that a federation adds."""
    sites = len(roster.names)
    who = (
        f"each site, for its own rows; up to {roster.colluders} of the {sites} sites may collude "
        f"with the server, and up to {roster.dropouts} may drop out"
    )
    pooling = (
        f"No more than {roster.colluders} of the {sites} sites pool what they know, with each "
        "other or with the server. The rest run"
        if roster.colluders
        else "No site is curious: one that took away its own noise would see the others' rows less "
        "well hidden. All sites run"
    )
    return who, [
        f"{pooling} evenveil as it is released, each from its own copy of the agreement.",
        opener.assumed,
        "A site that cheats can spoil the model and its figures, though not the others' privacy.",
    ]
