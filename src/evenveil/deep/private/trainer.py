"""Private training of any module, on any loss and data."""

import uuid
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from evenveil._base import (
    DEFAULT_DELTA,
    InputError,
    Ints,
    Json,
    PathLike,
    check_choice,
    check_number,
)
from evenveil.deep.private.batches import Examples, mapped
from evenveil.deep.private.checkpoint import guarantee_from, read_tensors, write_tensors
from evenveil.deep.private.clipping import RULES, ByGroup
from evenveil.deep.private.descent import Descent
from evenveil.deep.private.engines import Loss, Objective, OneByOne
from evenveil.deep.private.history import adopt, covering, history, note_training, to_json
from evenveil.deep.private.inspection import (
    TRIALS,
    check_module,
    choose_engine,
    own_randomness,
    reseed,
    reseed_fully,
)
from evenveil.deep.private.summing import Summing
from evenveil.privacy import allocation
from evenveil.privacy.config import PrivacyConfig, optional_privacy
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, guarantee_json
from evenveil.privacy.mechanisms.dp_sgd import DPSGDPlan, DPSGDRun, schedule
from evenveil.tables.frames import as_column
from evenveil.tables.groups import Attribute

PLAIN = NoGuarantee("training", "It was trained without clipping or noise.", "Give an epsilon.")
LEARNING_RATE = 0.005
_CLEAR = 8  # deviations of Laplace noise, reached once in 160,000 counts
_BOUND = ("epsilon", "delta", "rows_per_person", "clip", "clipping", "optimizer")


def column(values: Any, what: str, rows: int) -> pl.Series:
    found = as_column(values.cpu().numpy() if torch.is_tensor(values) else values, what)
    if len(found) != rows:
        raise InputError(f"{what} must have one value for each example.")
    return found


def codes(values: Any, listed: Sequence[Any], what: str, rows: int) -> Ints:
    """Return each value's place in a public list, or the length of the list."""
    names = tuple(str(name) for name in listed)
    attribute = Attribute(what, names)
    if isinstance(listed, str) or not names:
        raise InputError(f"List the possible values of {what}.")
    if attribute.place(pl.Series(names)).tolist() != list(range(len(names))):
        raise InputError(f"The values listed for {what} must differ, and not be blank.")
    return attribute.place(column(values, what, rows)).astype(np.int64)


@dataclass(eq=False, repr=False)
class PrivateTrainer:
    """DP-SGD and DP-Adam (Abadi et al. 2016) on `module`, which is changed in place.

    Privacy argument. See `evenveil.privacy.mechanisms.dp_sgd.DPSGDRun`, which samples, clips, adds
    noise and accounts under one frozen `plan`. The optimizer, the clipping rule and the loss see
    only what it releases. The module sees one example at a time (see `apart`), and one that keeps
    anything of them is refused beforehand. If the same module object was trained here before, the
    two guarantees are added.

    Parameters
    ----------
    loss
        `loss(module, batch)` gives one number for each example. A batch has the form of the data.
    epsilon
        None trains plainly, with no guarantee.
    size
        The number of rows, or of persons, if that is public. Otherwise 3% of ε pays to count them.
    clip, clipping
        The longest gradient, and the rule: "flat", "adaptive", "global", "group" or "worst_group".
    groups
        The public list of groups, which the last two rules need.
    optimizer
        "adam" or "sgd".
    learning_rate
        By default 0.005, or that of a checkpoint. It falls to 0 over the second half of the plan.
    fast
        False forms each example's gradient in full. The result is the same.
    """

    module: Any
    loss: Loss
    _: KW_ONLY
    epsilon: float | None
    delta: float = DEFAULT_DELTA
    epochs: float = 10
    batch_size: int = 256
    size: int | None = None
    clip: float = 1.0
    clipping: str = "flat"
    groups: Sequence[Any] | None = None
    optimizer: str = "adam"
    learning_rate: float | None = None
    rows_per_person: int = 1
    fast: bool = True
    ledger: Any = None
    noise: Any = None
    random_state: int | None = None

    def fit(self, data: Any, *, sensitive_features: Any = None, person: Any = None) -> Self:
        """Run the whole plan on tensors or arrays, a tuple or dict of them, or a `Dataset`."""
        return self.start(data, sensitive_features=sensitive_features, person=person).train()

    def start(
        self,
        data: Any,
        *,
        sensitive_features: Any = None,
        person: Any = None,
        checkpoint: PathLike | None = None,
        example: Any = None,
    ) -> Self:
        """Check the module, charge the ledger and fix the plan, or take it up from `checkpoint`.

        `example` is a public batch of three examples, if random ones would not do for the checks.
        """
        self._prepare(data, sensitive_features, person, example)
        if checkpoint is None:
            self._open()
        else:
            self._resume(checkpoint)
        return self

    def train(self, steps: int | None = None) -> Self:
        """Take `steps` more steps of the plan, or all that are left."""
        left = self.plan.steps - self.steps_done
        count = left if steps is None else min(int(check_number("steps", steps, 0)), left)
        device = self._engine.parameters[0].device
        if self._run is not None and self._modes() != self._checked_modes:
            self._try_again()
        hushed = warnings.catch_warnings(
            action="ignore" if self._run else None
        )  # they tell of rows
        with self._engine.attached(), own_randomness(device), torch.enable_grad(), hushed:
            if self._run:
                reseed_fully(device, self._run.secret())
            else:
                reseed(device, int(self._random.integers(2**53)))
            for _ in range(count):
                self._step()
        return self

    @property
    def plan(self) -> DPSGDPlan:
        """The sampling rate, the number of steps and the noise multiplier."""
        if not hasattr(self, "_plan"):
            raise InputError("Call fit or start first.")
        return self._plan

    @property
    def guarantee_(self) -> Guarantee | NoGuarantee:
        """What covers the module and all its checkpoints, up to the end of the plan."""
        _ = self.plan
        return covering(self.module)

    def save(self, path: PathLike) -> None:
        """Write a checkpoint: the trained weights, the optimizer, the plan and its guarantee."""
        record = {
            **guarantee_json(self.guarantee_),
            "run": self._run_id,
            "history": to_json(history(self.module)),
            "settings": self._settings(),
            "ledger": self.ledger is not None,
            "plan": asdict(self.plan),
            "done": self.steps_done,
            "learning_rate": self._rate_now,
        }
        tensors = {f"weights.{name}": weight for name, weight in self._engine.named.items()}
        tensors["moments"] = self._descent.state
        tensors["rule"] = torch.from_numpy(self._summing.rule.state)
        if getattr(self.loss, "tally_width", 0):
            tensors["loss"] = torch.from_numpy(self.loss.state)  # type: ignore[attr-defined]
        write_tensors(path, "checkpoint", record, tensors)

    def _prepare(self, data: Any, sensitive_features: Any, person: Any, example: Any) -> None:
        """Do all that costs nothing."""
        self.__dict__.pop("_plan", None)
        self._privacy = self._checked(person)
        objective = Objective(self.module, self.loss)
        self._engine, self._chunk = OneByOne(objective), 4096
        self._examples = examples = Examples(data, self._engine.parameters[0])
        self._person = None if person is None else column(person, "person", examples.rows)
        self._codes: Ints = np.zeros(examples.rows, dtype=np.int64)
        if issubclass(RULES[self.clipping], ByGroup):
            if self.groups is None or sensitive_features is None:
                raise InputError(
                    f"clipping={self.clipping!r} needs sensitive_features, and the public list of "
                    "their values in groups=."
                )
            self._codes = codes(sensitive_features, self.groups, "the groups", examples.rows)
        if self._privacy is not None:
            trial = examples.made_up(TRIALS) if example is None else examples.placed(example)
            self._trial = mapped(lambda x: x[:TRIALS], trial)
            self._engine, self._chunk = self._try(objective)

    def _try(self, objective: Objective) -> tuple[OneByOne, int]:
        with torch.enable_grad():
            found = choose_engine(objective, self._trial, self.fast)
        self._checked_modes = self._modes()
        return found

    def _modes(self) -> list[tuple[Any, bool]]:
        return [(layer, layer.training) for layer in self.module.modules()]

    def _checked(self, person: Any) -> PrivacyConfig | None:
        named = None if person is None else "person"
        privacy = optional_privacy(
            self.epsilon, self.delta, named, self.rows_per_person, self.ledger, self.noise
        )
        check_number("epochs", self.epochs, 1e-6, 1e6)
        check_number("batch_size", self.batch_size, 1)
        check_number("clip", self.clip, 1e-6, 1e6)
        self._rate = LEARNING_RATE
        check_number(
            "learning_rate",
            self._rate if self.learning_rate is None else self.learning_rate,
            0.0,
            1e3,
        )
        check_choice("clipping", self.clipping, RULES)
        check_choice("optimizer", self.optimizer, ["adam", "sgd"])
        if self.size is not None:
            check_number("size", self.size, 1)
        if privacy is not None or not isinstance(self.module, torch.nn.Module):
            check_module(self.module)
        elif self.clipping != "flat":
            raise InputError("Without an epsilon nothing is clipped, so leave clipping unset.")
        return privacy

    def _open(self, unusable: Ints | None = None) -> float:
        """Pay and plan. Return the share of units that a count shows to be `unusable`."""
        rows, share = self._examples.rows, 0.0
        cells = np.zeros(rows, dtype=np.int64) if unusable is None else unusable
        if self._privacy is None:
            self._run = None
            self._begin(schedule(rows, self.batch_size, self.epochs), 0, PLAIN)
            return float(cells.mean())
        self._run = run = DPSGDRun(self._privacy, "train a network", rows, self._person)
        units = float(self.size or 0)
        if not units or unusable is not None:
            counts, sigma = run.count(
                cells, 2, allocation.SGD_UNUSABLE if units else allocation.SGD_UNITS
            )
            units = units or max(float(counts.sum()), 1.0)
            share = float(counts[1] / units) if counts[1] > _CLEAR * sigma else 0.0
        plan = run.settle(schedule(units, self.batch_size, self.epochs))
        self._begin(plan, 0, run.guarantee())
        return share

    def _begin(
        self, plan: DPSGDPlan, done: int, guarantee: Guarantee | NoGuarantee, run: str = ""
    ) -> None:
        run = run or uuid.uuid4().hex
        self._plan, self.steps_done = plan, done
        note_training(self.module, guarantee, run)
        self._run_id = run
        sigma, groups = plan.noise_multiplier / allocation.SGD_TALLY**0.5, self.groups
        count = 0 if groups is None else len(groups)
        rule = RULES[self.clipping](float(self.clip), count, plan.batch_size, sigma)
        self._summing = Summing(self._engine, self._chunk, self._examples, rule, self._codes)
        self._random = np.random.default_rng(self.random_state)
        adam = self.optimizer == "adam"
        self._descent = Descent(self._engine.parameters, self._summing.totals, adam)

    def _try_again(self) -> None:
        """train() may have woken a frozen BatchNorm, or a layer that the engine gets wrong."""
        check_module(self.module)
        if list(OneByOne(self._engine.objective).named) != list(self._engine.named):
            raise InputError("The weights to train have changed since start. Start again.")
        self._engine = self._summing.engine = self._try(self._engine.objective)[0]

    def _settings(self) -> Json:
        said = {name: getattr(self, name) for name in _BOUND}
        said = {k: v if isinstance(v, str | None) else float(v) for k, v in said.items()}
        return said | {"person": self._person is not None}

    def _resume(self, path: PathLike) -> None:
        with read_tensors(path, "checkpoint") as (record, tensors):
            for name, value in self._settings().items():
                if record["settings"][name] != value:
                    raise InputError(f"The checkpoint has {name}={record['settings'][name]!r}.")
            if record["ledger"] and self.ledger is None:
                raise InputError("The checkpoint's run was charged to a ledger. Pass ledger= too.")
            self._rate = float(record.get("learning_rate", self._rate))
            plan, done, run = DPSGDPlan(**record["plan"]), record["done"], record["run"]
            promise = guarantee_from(record["history"][run])
            weights = {name: tensors[f"weights.{name}"] for name in self._engine.named}
            if any(weights[name].shape != p.shape for name, p in self._engine.named.items()):
                raise ValueError("the weights do not fit")
            self._run = None
            if self._privacy is not None:
                where = (self._examples.rows, self._person)
                self._run = DPSGDRun.resumed(self._privacy, "resume a network", *where, plan, done)
                if isinstance(now := self._run.guarantee(), NoGuarantee):
                    promise = now
            adopt(self.module, record["history"])
            self._begin(plan, done, promise, run)
            self._summing.rule.state[:] = tensors["rule"].numpy()
            if "loss" in tensors:
                self.loss.state[:] = tensors["loss"].numpy()  # type: ignore[attr-defined]
            self._descent.state.copy_(tensors["moments"])
            for name, parameter in self._engine.named.items():
                parameter.data.copy_(weights[name])

    @property
    def _rate_now(self) -> float:
        return self._rate if self.learning_rate is None else float(self.learning_rate)

    def _step(self) -> None:
        plan, summing, rule = self._plan, self._summing, self._summing.rule
        width = getattr(self.loss, "tally_width", 0)
        rate = self._rate_now * min(2 - 2 * self.steps_done / plan.steps, 1.0)
        self.steps_done += 1
        if self._run is None:
            count = max(round(plan.batch_size), 1)
            rows = self._random.choice(self._examples.rows, count, replace=False)
            losses, tally = self._engine.objective(self._examples(rows), count)
            gradients = torch.autograd.grad(
                losses.sum(), self._engine.parameters, materialize_grads=True
            )
            torch._foreach_copy_(summing.totals.views, gradients)
            tallies = [tally.sum(0).cpu().numpy()]
        else:
            self._engine.objective.seed = self._run.secret()
            widths = [each for each in (width, rule.width) if each]
            total, tallies = self._run.step(summing, rule.bound, widths)
            summing.totals.flat.copy_(torch.from_numpy(total))
        if width:
            self.loss.update(tallies[0])  # type: ignore[attr-defined]
        if rule.width:
            rule.update(tallies[-1])
        self._descent.step(rate, plan.batch_size, self.steps_done)
