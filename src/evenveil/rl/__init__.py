"""Bandits and agents that are fair, private or both."""

from typing import TYPE_CHECKING

from evenveil._base.exports import lazy

if TYPE_CHECKING:
    from evenveil.rl.agents.lending import LendingEnv
    from evenveil.rl.agents.merit import MeritocraticAgent
    from evenveil.rl.agents.mixture import PrivateMixtureAgent
    from evenveil.rl.agents.parity import GroupFairAgent
    from evenveil.rl.agents.planning import action_values
    from evenveil.rl.agents.qlearning import PrivateQLearning
    from evenveil.rl.agents.recommender import FairRecommender
    from evenveil.rl.bandits.merit import MeritocraticBandit, MeritocraticLinearBandit
    from evenveil.rl.bandits.private import PrivateLinUCB, PrivateUCB
    from evenveil.rl.bandits.quotas import ContextualQuotaBandit, QuotaBandit, SleepingQuotaBandit
    from evenveil.rl.bandits.similarity import MetricLearningBandit
    from evenveil.rl.bandits.smooth import DuellingBandit, SmoothThompson
    from evenveil.rl.bandits.ucb import UCB, LinUCB
    from evenveil.rl.evaluation import off_policy_value, reward_gap, simulate
    from evenveil.rl.notions import (
        fairness_regret,
        merit_violations,
        quota_shortfall,
        regret,
        smoothness_gap,
    )

__all__ = [
    "UCB",
    "ContextualQuotaBandit",
    "DuellingBandit",
    "FairRecommender",
    "GroupFairAgent",
    "LendingEnv",
    "LinUCB",
    "MeritocraticAgent",
    "MeritocraticBandit",
    "MeritocraticLinearBandit",
    "MetricLearningBandit",
    "PrivateLinUCB",
    "PrivateMixtureAgent",
    "PrivateQLearning",
    "PrivateUCB",
    "QuotaBandit",
    "SleepingQuotaBandit",
    "SmoothThompson",
    "action_values",
    "fairness_regret",
    "merit_violations",
    "off_policy_value",
    "quota_shortfall",
    "regret",
    "reward_gap",
    "simulate",
    "smoothness_gap",
]

_HOMES = {
    "agents.lending": ("LendingEnv",),
    "agents.merit": ("MeritocraticAgent",),
    "agents.mixture": ("PrivateMixtureAgent",),
    "agents.parity": ("GroupFairAgent",),
    "agents.planning": ("action_values",),
    "agents.qlearning": ("PrivateQLearning",),
    "agents.recommender": ("FairRecommender",),
    "bandits.merit": ("MeritocraticBandit", "MeritocraticLinearBandit"),
    "bandits.private": ("PrivateLinUCB", "PrivateUCB"),
    "bandits.quotas": ("ContextualQuotaBandit", "QuotaBandit", "SleepingQuotaBandit"),
    "bandits.similarity": ("MetricLearningBandit",),
    "bandits.smooth": ("DuellingBandit", "SmoothThompson"),
    "bandits.ucb": ("LinUCB", "UCB"),
    "evaluation": ("off_policy_value", "reward_gap", "simulate"),
    "notions": (
        "fairness_regret",
        "merit_violations",
        "quota_shortfall",
        "regret",
        "smoothness_gap",
    ),
}
__getattr__ = lazy(__name__, _HOMES)
