import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from handrail import alerts as module
from handrail.alerts import Alerts
from handrail.core.errors import UsageError
from handrail.core.settings import Settings
from tests.support.waiting import until


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "slow" in self.path:
            self.server.release.wait()
        self.server.got.append((self.path, self.headers, body))
        self.send_response(500 if "broken" in self.path else 302 if "moved" in self.path else 200)
        self.send_header("Location", "/")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.release = [], threading.Event()
        server.place = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.release.set()
        server.shutdown()


def alerts_to(*urls, command=None, project=""):
    return Alerts(Settings(alert=urls, alert_command=command), "run-1", project)


def test_one_alert_for_each_change_of_state(hook):
    with alerts_to(f"http://me:p%40ss@{hook.place}/hook?k=1") as alerts:
        for message in ("first", "again"):
            alerts.send("looping", message)
        alerts.send("looping", "elsewhere", about="subagent")
        alerts.clear("looping")
        alerts.send("looping", "back")
        alerts.send("ended", "<!channel> \ud83d")
    path, headers, last = hook.got[-1]
    assert [body["message"] for *_, body in hook.got[:-1]] == ["first", "elsewhere", "back"]
    assert (path, headers["Authorization"]) == ("/hook?k=1", "Basic bWU6cEBzcw==")
    assert (last["state"], last["run"], last["message"]) == ("ended", "run-1", "<!channel> \ud83d")
    assert "&lt;!channel&gt;" in last["text"]
    assert not alerts.failures


def test_a_command_gets_json_and_never_runs_the_message(tmp_path):
    with alerts_to(command="cat > got", project=str(tmp_path)) as alerts:
        alerts.send("halted", "$(touch ran) `touch ran`")
    assert json.loads((tmp_path / "got").read_text())["message"] == "$(touch ran) `touch ran`"
    assert not (tmp_path / "ran").exists()


def test_an_apprise_url(hook):
    with alerts_to(f"json://{hook.place}/notify") as alerts:
        alerts.send("near_cap", "$4 of $5")
    assert "$4 of $5" in hook.got[0][2]["message"]


def test_a_stalled_target_delays_neither_the_sender_nor_the_others(hook):
    with alerts_to(f"http://{hook.place}/slow", f"http://{hook.place}/quick") as alerts:
        alerts.send("looping", "x")
        assert [path for path, *_ in until(lambda: hook.got)] == ["/quick"]
        hook.release.set()
    assert len(hook.got) == 2


def test_failures_are_limited_in_time_and_never_quote_the_url(hook, monkeypatch, capfd):
    monkeypatch.setattr(module, "TIME_LIMIT", 0.3)
    urls = [f"http://u:SECRET@{hook.place}/{kind}/SECRET" for kind in ("slow", "broken", "moved")]
    heard = []
    with alerts_to(
        *urls, f"json://{hook.place}/broken/SECRET", command="sleep 99 # SECRET"
    ) as alerts:
        alerts.on_failure = heard.append
        alerts.send("ended", "x")
        until(lambda: len(alerts.failures) >= 3)
    said = "\n".join(heard)
    assert "the alert command was not delivered: it took too long" in said
    assert "http://127.0.0.1/... was not delivered" in said
    assert "SECRET" not in said + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "url", ["SECRET", "hooks.test/SECRET", "https:///SECRET", "http://h:SECRET/", "nosuch://SECRET"]
)
def test_a_bad_url_fails_at_the_start(url, capfd):
    with pytest.raises(UsageError, match="--alert") as caught:
        alerts_to(url)
    assert "SECRET" not in str(caught.value) + "".join(capfd.readouterr())


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UsageError, match="pip install apprise"):
        alerts_to("ntfy://topic")


def test_no_target_starts_no_thread():
    before = set(threading.enumerate())
    with alerts_to() as alerts:
        alerts.send("ended", "x")
        assert set(threading.enumerate()) <= before
