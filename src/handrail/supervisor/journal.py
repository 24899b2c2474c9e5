"""One run's journal: what happened, with secrets removed, and whether each ruling arrived."""

import itertools
import os
import threading
import time

from msgspec.structs import replace

from handrail.alerts import Alerts
from handrail.core import records
from handrail.core.redact import redact, secrets_in
from handrail.core.report import Report, build_report
from handrail.core.rulings import Intervention, Ruling
from handrail.core.verdict import CheckRun, Evidence
from handrail.store.store import Store

_MOST_AWAITED = 100


class Journal:
    """Safe to call from any thread."""

    def __init__(self, store: Store, run_id: str, alerts: Alerts) -> None:
        self.store = store
        self.run_id = run_id
        self.alerts = alerts
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._awaited: dict[int, Intervention] = {}
        self._noticed: set[str] = set()
        self._secrets = secrets_in(os.environ)

    def clean(self, text: str) -> str:
        """Remove the environment's credentials, and anything shaped like one."""
        return redact(text, self._secrets)

    def clean_check(self, check: CheckRun) -> CheckRun:
        """The same for a check's output."""
        return replace(check, tail=self.clean(check.tail))

    def clean_evidence(self, evidence: Evidence) -> Evidence:
        """The same for a verdict's explanation and its checks."""
        return replace(
            evidence,
            explanation=self.clean(evidence.explanation),
            baseline=evidence.baseline and self.clean_check(evidence.baseline),
            final=evidence.final and self.clean_check(evidence.final),
        )

    def add(self, record: records.Record) -> None:
        """Store a record whose text is already clean."""
        self.store.append(self.run_id, record)

    def notice(self, code: str, message: str) -> bool:
        """Record something that the person must know. True the first time for this code."""
        if code in self._noticed:
            return False
        self._noticed.add(code)
        self.add(records.Noticed(at=time.time(), code=code, message=self.clean(message)))
        return True

    def intervened(self, intervention: Intervention) -> None:
        """Record an intervention, and wait to hear that it arrived."""
        number = next(self._numbers)
        stored = replace(intervention, message=self.clean(intervention.message))
        self.add(records.Intervened(at=time.time(), number=number, intervention=stored))
        if intervention.effect == "warn":
            return
        with self._lock:
            self._awaited[number] = intervention
            if len(self._awaited) > _MOST_AWAITED:
                del self._awaited[next(iter(self._awaited))]

    def delivered(self, ruling: Ruling) -> None:
        """These interventions arrived."""
        with self._lock:
            arrived = [n for n, i in self._awaited.items() if i in ruling.interventions]
            for number in arrived:
                del self._awaited[number]
        for number in arrived:
            self.add(records.Delivered(at=time.time(), number=number))

    def sent(self, body: bytes) -> None:
        """The provider accepted this request, so whatever it quotes has reached the model."""
        if self._awaited:
            with self._lock:
                found = tuple(i for i in self._awaited.values() if i.label.encode() in body)
            self.delivered(Ruling(found))

    def report(self, *, live: bool = False) -> Report:
        """The report, from what was stored."""
        return build_report(self.run_id, self.store.records(self.run_id), live=live)
