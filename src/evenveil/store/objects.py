"""Objects in a model file: a stable kind name, the settings, and the fitted state.

The caller gives the closed list of kinds. A file can only pick from it, and never names a module.
"""

import json
import math
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenveil._base import InputError, Json, PathLike
from evenveil.store.archive import DAMAGE, UnknownKindError, storable, write_archive
from evenveil.store.records import Reader, flatten
from evenveil.store.stateful import NEVER_STORED, Stateful, settings_of

Kinds = Mapping[str, str]
"""The "module:attribute" of the class behind each kind name."""

_FOREIGN = "sklearn."
_TYPES = {kind.__name__: kind for kind in (object, str, int, float, bool, np.number)}
_TYPES |= {kind.__name__: kind for kind in (np.float32, np.float64, np.int32, np.int64)}


def write_object(path: PathLike, thing: Any, kinds: Kinds, extra: Json | None = None) -> None:
    """Write `thing` if it can be read back. `extra` holds records to keep beside it."""
    packer, name = Packer(kinds), type(thing).__name__
    try:
        manifest = packer.object(thing, fitted=True)
        if "content" not in manifest:
            raise InputError(f"This {name} is not fitted, so there is nothing to save.")
        manifest |= {key: flatten(record, packer.arrays) for key, record in (extra or {}).items()}
        written = json.loads(json.dumps(manifest, allow_nan=False))
        Unpacker([storable(array) for array in packer.arrays], kinds).unpack(written)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"This {name} cannot be saved: {error}.") from error
    write_archive(path, manifest, packer.arrays)


class Packer:
    """Turns values and objects into JSON and `arrays`."""

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.arrays: list[NDArray[Any]] = []

    def pack(self, value: Any, fitted: bool = True) -> Any:
        """Without `fitted`, an estimator is kept as `clone` would leave it."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if isinstance(value, bool | int | float | str | None):
            return value
        if isinstance(value, list | range):
            return [self.pack(item, fitted) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value), fitted)}
        if isinstance(value, slice):
            return {"slice": self.pack([value.start, value.stop, value.step])}
        if isinstance(value, Mapping):
            return {"dict": self.pack([list(pair) for pair in value.items()], fitted)}
        if isinstance(value, type) and value in _TYPES.values():
            return {"type": value.__name__}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        return self.object(value, fitted)

    def object(self, thing: Any, fitted: bool) -> Json:
        if not isinstance(thing, Stateful):
            from evenveil.store import sklearn_codec

            name, plain, content = sklearn_codec.encode(thing, fitted, self.arrays, self.pack)
            packed = {"kind": _FOREIGN + name, "settings": self._settings(plain, {})}
            return packed if content is None else {**packed, "content": content}
        fitted = fitted or getattr(thing, "_frozen", False)
        followed = getattr(thing, "_as_fitted", {}) if fitted else {}
        packed = {"kind": self._kind(type(thing)), "settings": self._settings(thing, followed)}
        if fitted and hasattr(thing, "_state"):
            packed["content"] = flatten(thing._state, self.arrays, self.pack)
        return packed

    def _array(self, array: NDArray[Any]) -> Json:
        if array.dtype.kind in "if" and np.isfinite(array).all() and array.ndim:
            self.arrays.append(array)
            return {"array": len(self.arrays) - 1}
        kind = "bool" if array.dtype.kind == "b" else "float" if array.dtype.kind == "f" else None
        return {"cells": [kind or "object", self.pack(array.tolist())]}

    def _kind(self, cls: type) -> str:
        for kind, home in self._kinds.items():
            if home.endswith(f":{cls.__name__}") and pkgutil.resolve_name(home) is cls:
                return kind
        raise InputError(f"A {cls.__name__} cannot be saved: it is not one of evenveil's kinds.")

    def _settings(self, thing: Any, followed: Json) -> Json:
        """Keep the arguments of `__init__`; of another library's, those that were changed."""
        settings = {}
        for name, default in settings_of(type(thing)).items():
            value = followed.get(name, getattr(thing, name, default))
            if name in NEVER_STORED or (name == "random_state" and hasattr(value, "random")):
                continue
            if isinstance(thing, Stateful) or repr(value) != repr(default):
                settings[name] = self.pack(value, fitted=False)
        return settings


class Unpacker(Reader):
    """Undoes `Packer`. Raises one of DAMAGE if the file is damaged."""

    def __init__(self, arrays: Sequence[NDArray[Any]], kinds: Kinds) -> None:
        super().__init__(arrays)
        self._kinds = kinds

    def unpack(self, data: Any) -> Any:
        match data:
            case list():
                return [self.unpack(item) for item in data]
            case {"kind": str(kind), "content": _} | {"kind": str(kind), "settings": _}:
                return self._object(kind, data)
            case {"float": "inf" | "-inf" | "nan" as name}:
                return float(name)
            case {"tuple": list(items)}:
                return tuple(self.unpack(items))
            case {"slice": list(items)}:
                return slice(*self.unpack(items))
            case {"dict": list(pairs)}:
                return dict(self.unpack(pairs))
            case {"type": str(name)}:
                return _TYPES[name]
            case {"array": int(number)}:
                return self.array(number)
            case {"cells": [str(kind), items]}:
                return np.array(self.unpack(items), dtype=_TYPES[kind])
            case dict():
                raise ValueError("a value is of no known type")
        return self.rebuild(type(data), data)

    def _object(self, kind: str, data: Json) -> Any:
        settings = {name: self.unpack(value) for name, value in data.get("settings", {}).items()}
        if NEVER_STORED & set(settings):
            raise ValueError("the file holds a setting that is never stored")
        if kind.startswith(_FOREIGN):
            from evenveil.store import sklearn_codec

            name = kind.removeprefix(_FOREIGN)
            return sklearn_codec.decode(name, settings, data.get("content"), self)
        if kind not in self._kinds:
            raise UnknownKindError(
                f"The file holds a model of the kind {kind[:60]!r}, which is not known. It is "
                "damaged, or needs a newer evenveil."
            )
        cls = pkgutil.resolve_name(self._kinds[kind])
        if "content" not in data:
            return cls(**settings)
        return cls._restore(settings, self.rebuild(cls._state_type(), data["content"]))
