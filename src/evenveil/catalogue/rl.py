"""Bandits and reinforcement learning."""

from evenveil.catalogue.shorthand import entries

_ROUND = "joint (epsilon, delta)-DP for a round"
_EPISODE = "joint (epsilon, delta)-DP for an episode"

_entry = entries(
    "reinforcement learning",
    "evenveil.rl",
    {
        "UCB": ("ucb", "none"),
        "LinUCB": ("lin_ucb", "none"),
        "MeritocraticBandit": ("meritocratic_bandit", "none"),
        "MeritocraticLinearBandit": ("meritocratic_linear_bandit", "none"),
        "SmoothThompson": ("smooth_thompson", "none"),
        "DuellingBandit": ("duelling_bandit", "none"),
        "QuotaBandit": ("quota_bandit", "that of its learner"),
        "SleepingQuotaBandit": ("sleeping_quota_bandit", "none"),
        "ContextualQuotaBandit": ("contextual_quota_bandit", "none"),
        "MetricLearningBandit": ("metric_learning_bandit", "none"),
        "PrivateUCB": ("private_ucb", "(epsilon, delta)-DP or pure DP for a round's reward"),
        "PrivateLinUCB": ("private_lin_ucb", _ROUND),
        "MeritocraticAgent": ("meritocratic_agent", "none"),
        "GroupFairAgent": ("group_fair_agent", "none"),
        "FairRecommender": ("fair_recommender", "none"),
        "PrivateQLearning": ("private_q_learning", _EPISODE),
        "PrivateMixtureAgent": ("private_mixture_agent", _EPISODE),
    },
)

METHODS = (
    _entry("ucb", "UCB", "Auer 2002", "Plays the highest upper bound; a learner to wrap."),
    _entry(
        "fair-linucb",
        "LinUCB",
        "Li 2010, Huang 2022",
        "A linear model an arm, with a bonus for narrowing the gap between user groups.",
    ),
    _entry(
        "fair-bandits",
        "MeritocraticBandit",
        "Joseph 2016",
        "Never favours a worse arm, by chaining intervals.",
    ),
    _entry(
        "kwik-fair-bandit",
        "MeritocraticLinearBandit",
        "Joseph 2016",
        "Never favours a worse arm in any context.",
    ),
    _entry(
        "smooth-fair-thompson",
        "SmoothThompson",
        "Liu 2017",
        "Plays each arm as often as it would realise the best reward.",
    ),
    _entry(
        "smooth-fair-duelling",
        "DuellingBandit",
        "after Liu 2017",
        "The same, from comparisons of pairs.",
    ),
    _entry(
        "quota-bandit",
        "QuotaBandit",
        "after Patil 2021",
        "Wraps any learner so that quotas hold in every round.",
    ),
    _entry(
        "rate-constrained-ucb",
        "QuotaBandit",
        "Claure 2020",
        "Reserves scheduled or random rounds for the quotas.",
        schedule="slots",
    ),
    _entry(
        "debt-queue-bandit",
        "SleepingQuotaBandit",
        "Li 2019",
        "Meets long-run quotas where arms are not always available.",
    ),
    _entry(
        "contextual-minimum-rates",
        "ContextualQuotaBandit",
        "Chen 2020",
        "Meets quotas over all contexts together.",
    ),
    _entry(
        "metric-learning-bandit",
        "MetricLearningBandit",
        "after Gillen 2018",
        "Learns who is similar from a judge's complaints.",
    ),
    _entry(
        "private-ucb",
        "PrivateUCB",
        "after Mishra 2015, Chan 2011",
        "UCB on totals released by tree aggregation.",
    ),
    _entry(
        "private-linucb",
        "PrivateLinUCB",
        "after Shariff 2018, Huang 2022",
        "LinUCB, with group fairness, on noisy running moments.",
    ),
    _entry(
        "fair-e3",
        "MeritocraticAgent",
        "after Jabbari 2017",
        "Explores and exploits among actions that are provably near the best.",
    ),
    _entry(
        "group-fair-mdp",
        "GroupFairAgent",
        "Wen 2021",
        "Parity or equal opportunity in long-run benefit, by a programme or a search.",
    ),
    _entry(
        "fairrec",
        "FairRecommender",
        "after Liu 2020",
        "Steers each item group's share of the positive feedback.",
    ),
    _entry(
        "mofir",
        "FairRecommender",
        "after Ge 2022",
        "Learns every trade-off between feedback and exposure at once.",
        method="frontier",
    ),
    _entry(
        "private-q-learning",
        "PrivateQLearning",
        "after Ma 2020",
        "Q-learning from noisy batches of episodes.",
    ),
    _entry(
        "private-knowledge-transfer",
        "PrivateQLearning",
        "after Cheng 2022",
        "learn_from blends in other agents' noisy tables, by their relevance.",
    ),
    _entry(
        "private-meta-learning",
        "PrivateQLearning",
        "after Li 2019",
        "learn_tasks averages privately learned tables into a start for new tasks.",
    ),
    _entry(
        "private-value-iteration",
        "PrivateMixtureAgent",
        "after Zhou 2022",
        "Optimistic value iteration in a linear mixture MDP.",
    ),
    _entry(
        "private-policy-optimisation",
        "PrivateMixtureAgent",
        "after Zhou 2022",
        "Optimistic mirror ascent in a linear mixture MDP.",
        method="policy",
    ),
)
