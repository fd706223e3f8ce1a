"""What private fine-tuning with LoRA (Hu et al. 2022) shares, whatever the task."""

import json
import shutil
import tempfile
import warnings
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from evenveil._base import DEFAULT_DELTA, InputError, Json, PathLike, check_number
from evenveil.estimator.lineage import CountsClones
from evenveil.privacy.guarantee import Guarantee, NoGuarantee, guarantee_json
from evenveil.store.archive import DAMAGE
from evenveil.text.heads import fold_head, standardise_head
from evenveil.text.pretrained import load, quietly, run
from evenveil.text.torchkit import torch

# isort: split
from evenveil.deep.private.history import adopt, covering, history, restate, to_json
from evenveil.deep.private.inspection import own_randomness

FORMAT = 1
RECORD = "evenveil.json"
_SEQ2SEQ_HEAD = "classification_head"  # a name that peft does not know
_TRAINING = "epsilon delta epochs batch_size size clip learning_rate rows_per_person ledger noise"


class OnTokens(torch.nn.Module):  # type: ignore[misc]
    """A model's logits, from rows of token ids."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any) -> Any:
        return run(self.model, ids).logits


@dataclass(eq=False, repr=False)
class Tuned(CountsClones, BaseEstimator):  # type: ignore[misc]
    """`model` is a name on the Hugging Face hub or a folder. Texts are cut to `max_length` tokens,
    and the attention layers get adapters of this `rank`. The rest is as for `PrivateTrainer`."""

    model: PathLike
    _: KW_ONLY
    epsilon: float | None = 1.0
    delta: float = DEFAULT_DELTA
    epochs: float = 3
    batch_size: int = 128
    size: int | None = None
    clip: float = 1.0
    learning_rate: float = 0.003
    rank: int = 4
    max_length: int = 128
    rows_per_person: int = 1
    ledger: Any = None
    noise: Any = None
    random_state: int | None = None
    _HEAD: ClassVar[str] = "ForSequenceClassification"
    _KIND: ClassVar[str]

    @property
    def guarantee_(self) -> Guarantee | NoGuarantee:
        """It covers the fine-tuning data. What the model was pretrained on is not protected."""
        check_is_fitted(self)
        return covering(self.model_)

    def save(self, folder: PathLike) -> None:
        """Write a new folder that transformers loads as any other model, with its guarantee."""
        folder, record = Path(folder), guarantee_json(self.guarantee_) | self._record()
        record |= {"format": FORMAT, "kind": self._KIND, "max_length": int(self.max_length)}
        record["history"] = to_json(history(self.model_))
        if not folder.parent.is_dir() or folder.is_file() or any(folder.glob("*")):
            raise InputError(f"{folder} must be a new or empty folder, inside one that exists.")
        work = Path(tempfile.mkdtemp(dir=folder.parent))
        try:
            with quietly():
                self.model_.save_pretrained(work / "model")
            self.tokenizer_.save_pretrained(work / "model")
            (work / "model" / RECORD).write_text(json.dumps(record, indent=2), encoding="utf-8")
            (work / "model").replace(folder)
        finally:
            shutil.rmtree(work)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open what `save` wrote."""
        if not (Path(folder) / RECORD).is_file():
            raise InputError(f"{folder} has no {RECORD}, so evenveil did not save it.")
        loaded = cls(folder)
        model, loaded.tokenizer_ = load(folder, cls._HEAD)
        record = _inherit(model, folder)
        if record["kind"] != cls._KIND:
            raise InputError(f"{folder} holds a {record['kind']}, not a {cls._KIND}.")
        loaded.model_, loaded.max_length = model, record["max_length"]
        if "classes" in record:
            loaded.classes = record["classes"]
        return loaded

    def _cover(self, guarantee: Guarantee | NoGuarantee) -> None:
        restate(self.model_, guarantee)

    def _record(self) -> Json:
        return {}

    def _adapted(self, **options: Any) -> tuple[Any, Any]:
        """Return the model, frozen but for its adapters and any new head, and its tokenizer."""
        from peft import LoraConfig, get_peft_model

        check_number("rank", self.rank, 1, 1024)
        check_number("max_length", self.max_length, 4, 1 << 16)
        task = "CAUSAL_LM" if self._HEAD == "ForCausalLM" else "SEQ_CLS"
        with own_randomness(torch.device("cpu"), self.random_state), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")
            model, tokenizer = load(self.model, self._HEAD, **options)
            known = {"distilbert": ["q_lin", "v_lin"], "mpnet": ["q", "v"]}
            config = LoraConfig(
                task_type=task,
                r=self.rank,
                lora_alpha=2 * self.rank,
                target_modules=known.get(model.config.model_type),
                modules_to_save=[_SEQ2SEQ_HEAD] if hasattr(model, _SEQ2SEQ_HEAD) else None,
            )
            try:
                adapted = get_peft_model(model, config)
            except ValueError:  # peft does not know where this kind of model attends
                config.target_modules = "all-linear"
                adapted = get_peft_model(model, config)
        if (Path(self.model) / RECORD).is_file():
            _inherit(adapted, self.model)
        if task == "SEQ_CLS":
            standardise_head(adapted.eval(), tokenizer)
        return adapted.eval(), tokenizer

    def _training(self) -> Json:
        return {name: getattr(self, name) for name in (*_TRAINING.split(), "random_state")}

    def _keep(self, adapted: Any, tokenizer: Any) -> Self:
        fold_head(adapted)
        self.model_, self.tokenizer_ = adapted.merge_and_unload().eval(), tokenizer
        if (total := self._with_siblings(own := covering(self.model_))) is not own:
            self._cover(total)
        return self


def _inherit(model: Any, folder: PathLike) -> Json:
    """Give the model the runs that its folder records, so that a further one adds to them."""
    path = Path(folder) / RECORD
    try:
        record: Json = json.loads(path.read_bytes())
        if record["format"] != FORMAT or not {"kind", "max_length"} <= set(record):
            raise ValueError("the format is not known")
        adopt(model, record["history"])
        covering(model)
    except DAMAGE:
        raise InputError(f"{path} is damaged, or needs a newer evenveil.") from None
    return record
