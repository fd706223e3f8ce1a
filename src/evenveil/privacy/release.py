"""A released value, with what it promises."""

from dataclasses import dataclass
from typing import Any

from evenveil.privacy.guarantee import Guarantee, NoGuarantee


@dataclass(frozen=True)
class Release:
    """`value` may be published; `guarantee` says on what terms."""

    value: Any
    guarantee: Guarantee | NoGuarantee
