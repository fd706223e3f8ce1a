"""Audit any model's decisions, exactly or privately.

Privacy argument, for a private audit. Groups, label spellings and notation are discovered through
the budget. A row's decision, score bin, stratum and levels come from that row and from public or
released values, a given model among them. The rest of the budget buys histograms of these, and
every figure is read from the histograms. `AuditConfig.check_private` refuses all that cannot be.
"""

from evenveil.tasks.audit.config import AuditConfig, Extras
from evenveil.tasks.audit.run import FORMAT, audit_files, audit_table

__all__ = ["FORMAT", "AuditConfig", "Extras", "audit_files", "audit_table"]
