from handrail.audit import crew
from handrail.audit.recording import Recording, Turn
from handrail.core.calls import Call, Result
from handrail.core.settings import Settings


def failing(name, command, times):
    call, result = Call("c", "bash", {"command": command}), Result("error: zebrafish", True)
    turns = [Turn(calls=[call], results={0: result}) for _ in range(times)]
    return Recording(id=name, format="chat", turns=turns), "log"


def test_workers_find_what_one_process_finds_in_the_same_order(monkeypatch):
    runs = [failing(str(n), "make", n % 5) for n in range(30)]
    alone = list(crew.audit_all(runs, Settings()))
    monkeypatch.setattr(crew, "_ALONE_SECONDS", -1)
    monkeypatch.setattr(crew, "_BATCH_TURNS", 4)
    assert list(crew.audit_all(runs, Settings())) == alone
    assert [bool(finding.loops) for finding in alone] == [n % 5 > 2 for n in range(30)]


def test_a_file_of_credentials_is_not_quoted():
    runs = [failing(name, f"source {name}", 3) for name in (".env", ".env.example")]
    findings = crew.audit_all(runs, Settings())
    assert ["zebrafish" in finding.loops[0].message for finding in findings] == [False, True]
