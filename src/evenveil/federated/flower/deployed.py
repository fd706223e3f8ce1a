"""A site that runs by itself, from its own files."""

import functools
from dataclasses import dataclass, replace

from evenveil._base import Database, InputError, PathLike
from evenveil.federated.aggregation.masks import Masker, read_key
from evenveil.federated.agreement import Agreement
from evenveil.federated.protocol.site import Site, SiteState, Tell
from evenveil.federated.protocol.wire import decode, encode
from evenveil.federated.training.site_handler import HandlerState, SiteHandler
from evenveil.tables.io.databases import digest_of


@dataclass(frozen=True)
class SiteFiles:
    agreement: PathLike
    data: PathLike
    key: PathLike
    ledger: PathLike | None
    encoding: str | None = None
    sheet: str | None = None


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
        # Each run asks a database afresh.
        data = replace(files.data) if isinstance(files.data, Database) else files.data
        self.agreement, self._data = agreed, data
        self.name = agreed.roster.names[masker.place]
        usual = agreed.schema.reading
        own = replace(
            usual, encoding=files.encoding or usual.encoding, sheet=files.sheet or usual.sheet
        )
        self.holding = SiteHandler(agreed, masker.place, data, files.ledger, reading=own)
        super().__init__(agreed.roster, agreed.clauses, masker.place, masker, self.holding, tell)

    def suspend(self) -> list[bytes]:
        """Return what a new process needs to go on. It is secret, and must be resumed only once."""
        if not self.standing.nonce:
            return []
        return [encode(self.standing), encode(self.holding.suspend()), self.setting, self._digest]

    def resume(self, state: list[bytes]) -> None:
        """Take up a run. It knows the rows that it kept by their places, so they must not move."""
        digest = self._digest  # even with no state, so that it is taken before the rows are read
        if state:
            if state[3] != digest:
                raise InputError(f"{self._data} has changed since this run began.")
            self.standing = decode(state[0], SiteState)
            self.holding.resume(decode(state[1], HandlerState))
            if state[2]:
                self.settle(state[2])

    @functools.cached_property
    def _digest(self) -> bytes:
        return digest_of(self._data).digest()
