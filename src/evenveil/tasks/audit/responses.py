"""Audit decisions whose groups were collected by randomised response. It spends nothing."""

from collections.abc import Sequence

from evenveil._base import Json
from evenveil.metrics.counts import Counts, Observations
from evenveil.mitigation.private.responses import Responses, collected
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.guarantee import guarantee_json
from evenveil.tables.io.batches import InMemory
from evenveil.tables.schema import Schema
from evenveil.tables.table import Table
from evenveil.tasks.audit import AuditConfig, audit_table
from evenveil.tasks.audit.coding import code
from evenveil.tasks.audit.counters import ExactCounter
from evenveil.tasks.audit.features import diagnose
from evenveil.tasks.audit.findings import findings


class _Corrected(ExactCounter):
    responses: Responses

    def count(self, name: str, part: float, seen: Observations) -> tuple[Counts, None]:
        return self.responses.corrected(super().count(name, part, seen)[0]), None


def audit_answers(
    table: Table, config: AuditConfig, groups: Sequence[str], privacy: PrivacyConfig
) -> Json:
    """Return the exact audit, with every figure by group corrected for the randomisation."""
    responses = collected(table[config.sensitive[0]], groups, privacy)
    exact = audit_table(table, config, Schema(), None)
    counter = _Corrected(InMemory(table), config, Schema())
    counter.responses = responses
    found = findings(counter, config, code(counter, config))
    note = "The groups were given by randomised response. Their figures are corrected estimates."
    kept = {key: exact[key] for key in ("format", "kind", "target", "positive", "weight", "law")}
    return {
        **kept,
        **guarantee_json(responses.guarantee),
        **found.result,
        "diagnosis": diagnose(config, found, []),
        **{key: exact[key] for key in ("overall",) if key in exact},
        "notes": [note, *exact["notes"]],
    }
