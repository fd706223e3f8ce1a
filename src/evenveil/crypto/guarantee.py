"""What an encrypted protocol promises."""

from dataclasses import asdict, dataclass

from evenveil._base import Json

HONEST_BUT_CURIOUS = "Each party follows the protocol, and may study all that it sees."


@dataclass(frozen=True)
class EncryptionGuarantee:
    """Who learns what in a protocol. It has no ε: what is decrypted is revealed in full.

    `learns` has one sentence for each party, and names all that the party comes to know. `protocol`
    and `cipher` name them. It holds under its `threat_model` and `assumptions`.
    """

    protocol: str
    cipher: str
    learns: tuple[str, ...]
    threat_model: str = HONEST_BUT_CURIOUS
    assumptions: tuple[str, ...] = ()

    def to_dict(self) -> Json:
        return asdict(self) | {"learns": list(self.learns), "assumptions": list(self.assumptions)}

    def __str__(self) -> str:
        head = f"{self.protocol}, with {self.cipher}."
        return "\n".join([head, self.threat_model, *self.learns, *self.assumptions])
