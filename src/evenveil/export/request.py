"""What to export a model to, and the settings that each form takes."""

from dataclasses import dataclass, fields

from evenveil._base import InputError, check_choice

CARD = "card"
_SCALE = ("pdo", "base_points", "base_odds")
_TAKES = {
    "sql": ("dialect", "table", "prefix"),
    "onnx": ("prefix",),
    "mlflow": (),
    "table": _SCALE,
    CARD: ("purpose",),
}


@dataclass(frozen=True)
class Request:
    """A setting that is None takes its default."""

    to: str
    dialect: str | None = None
    table: str | None = None
    prefix: str | None = None
    pdo: float | None = None
    base_points: float | None = None
    base_odds: float | None = None
    purpose: str | None = None

    def __post_init__(self) -> None:
        check_choice("to", self.to, _TAKES)
        for name in (each.name for each in fields(self)[1:]):
            if (value := getattr(self, name)) is None:
                continue
            if name not in _TAKES[self.to]:
                forms = " or ".join(form for form, taken in _TAKES.items() if name in taken)
                raise InputError(f"--{name.replace('_', '-')} goes with --to {forms}.")
            if name not in _SCALE and not isinstance(value, str):
                raise InputError(f"{name} must be text, not {value!r}.")

    @property
    def scale(self) -> dict[str, float]:
        return {name: value for name in _SCALE if (value := getattr(self, name)) is not None}
