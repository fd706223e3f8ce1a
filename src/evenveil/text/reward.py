"""A reward model from private preferences."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from evenveil._base import Floats, InputError, Json
from evenveil.text.pretrained import by_length, run, token_rows
from evenveil.text.strings import as_texts
from evenveil.text.torchkit import torch
from evenveil.text.tuning import Tuned

# isort: split
from evenveil.deep.private.trainer import PrivateTrainer


@dataclass(eq=False, repr=False, kw_only=True)
class PrivateRewardModel(Tuned):
    """Learns from pairs which answer raters prefer (after Ouyang et al. 2022), with LoRA.

    Privacy argument. That of `PrivateTrainer`, whose settings it takes. An example is a pair: its
    prompt, both answers, the choice and the rater's group. With `person`, the unit is the rater,
    who gives the mean of up to `rows_per_person` clipped gradients.

    Parameters
    ----------
    groups
        The public list of raters' groups. With it, `fit` takes `sensitive_features`, and weighs
        up small groups and those whose choices it gets wrong most.
    """

    groups: Sequence[Any] | None = None
    _KIND = "reward model"

    def fit(
        self,
        prompts: Any,
        chosen: Any,
        rejected: Any,
        *,
        sensitive_features: Any = None,
        person: Any = None,
    ) -> Self:
        sides = [_joined(prompts, answers) for answers in (chosen, rejected)]
        adapted, tokenizer = self._adapted(num_labels=1, ignore_mismatched_sizes=True)
        pairs = torch.stack([self._tokens(tokenizer, side) for side in sides], 1)
        weighted = self.groups is not None or sensitive_features is not None
        rule: Json = {"clipping": "worst_group", "groups": self.groups} if weighted else {}
        trainer = PrivateTrainer(adapted, _disagreement, **self._training(), **rule)
        self.plan_ = trainer.fit(pairs, sensitive_features=sensitive_features, person=person).plan
        return self._keep(adapted, tokenizer)

    def reward(self, prompts: Any, answers: Any) -> Floats:
        """Return the reward of each answer to its prompt. Only differences mean anything."""
        check_is_fitted(self)
        ids = self._tokens(self.tokenizer_, _joined(prompts, answers))
        return by_length(self.model_, ids, lambda rows: run(self.model_, rows).logits[:, 0])

    def _tokens(self, tokenizer: Any, texts: Sequence[str]) -> Any:
        """Cut a long text at its start, or a long prompt would make all its answers alike."""
        tokenizer = copy.copy(tokenizer)
        tokenizer.truncation_side = "left"
        return token_rows(tokenizer, texts, self.max_length)

    def best_of(self, prompt: str, answers: Any) -> str:
        """Return the answer with the highest reward."""
        texts = as_texts(answers, "answers")
        return texts[int(self.reward([prompt] * len(texts), texts).argmax())]


def _joined(prompts: Any, answers: Any) -> list[str]:
    first, second = as_texts(prompts, "prompts"), as_texts(answers, "answers")
    if len(first) != len(second):
        raise InputError("There must be one prompt for each answer.")
    return [f"{prompt} {answer}" for prompt, answer in zip(first, second, strict=True)]


def _disagreement(model: Any, pairs: Any) -> Any:
    """The loss of Bradley and Terry (1952)."""
    rewards = run(model, pairs.flatten(0, 1)).logits.view(-1, 2)
    return torch.nn.functional.softplus(rewards[:, 1] - rewards[:, 0])
