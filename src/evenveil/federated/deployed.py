"""A site that runs by itself, from its own files."""

from dataclasses import dataclass

from evenveil._base.atomic import PathLike
from evenveil._base.errors import InputError
from evenveil.federated.agreement import Agreement
from evenveil.federated.holding import Held, Holding
from evenveil.federated.masks import Masker, read_key
from evenveil.federated.site import Site, Standing, Tell
from evenveil.federated.wire import decode, encode


@dataclass(frozen=True)
class SiteFiles:
    agreement: PathLike
    data: PathLike
    key: PathLike
    ledger: PathLike | None


class DeployedSite(Site):
    """One run at one site. Making it reads no row."""

    def __init__(self, files: SiteFiles, tell: Tell) -> None:
        agreed = Agreement.load(files.agreement)
        if agreed.epsilon is not None and files.ledger is None:
            raise InputError(
                "A site needs a ledger, or the server could start run after run. Make one: "
                "evenveil ledger FILE --epsilon CAP"
            )
        masker = Masker(agreed.roster, read_key(files.key))
        self.name = agreed.roster.names[masker.place]
        self.holding = Holding(agreed, masker.place, files.data, files.ledger)
        super().__init__(agreed.roster, agreed.clauses, masker.place, masker, self.holding, tell)

    def suspend(self) -> list[bytes]:
        """Return what a new process needs to go on. It is secret, and must be resumed only once."""
        if not self.standing.nonce:
            return []
        return [encode(self.standing), encode(self.holding.suspend()), self.setting]

    def resume(self, state: list[bytes]) -> None:
        if state:
            self.standing = decode(state[0], Standing)
            self.holding.resume(decode(state[1], Held))
            if state[2]:
                self.settle(state[2])
