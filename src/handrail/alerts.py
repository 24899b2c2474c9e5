"""Tell a person elsewhere that a run changed state: by webhook, command or apprise URL."""

import json
import os
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from handrail.core.errors import HandrailError, UsageError
from handrail.core.settings import Settings
from handrail.process.command import run_command

State = Literal["looping", "near_cap", "halted", "ended"]
Alert = dict[str, str | float]
Deliver = Callable[[Alert], None]
TIME_LIMIT = 10.0
_MOST_REMEMBERED = 10_000


class Alerts:
    """Safe to call from any thread. Each target has a thread, so a slow one delays no other.

    A URL's path is often its secret, so a message names only the scheme and a webhook's host.
    """

    def __init__(self, settings: Settings, run_id: str, project: str) -> None:
        self.failures: list[str] = []
        self.on_failure: Callable[[str], None] = lambda message: None
        self._run = {"run": run_id, "project": project, "machine": os.uname().nodename}
        self._lock = threading.Lock()
        self._raised: dict[tuple[State, str], None] = {}
        self._targets = [_target(url) for url in dict.fromkeys(map(str.strip, settings.alert))]
        if command := settings.alert_command:
            self._targets.append(("the alert command", partial(_run, command, project)))
        self._couriers: list[tuple[threading.Thread, queue.SimpleQueue[Alert | None]]] = []

    def __enter__(self) -> Self:
        for name, deliver in self._targets:
            waiting: queue.SimpleQueue[Alert | None] = queue.SimpleQueue()
            thread = threading.Thread(
                target=self._serve, args=(name, deliver, waiting), daemon=True
            )
            thread.start()
            self._couriers.append((thread, waiting))
        return self

    def __exit__(self, *_: object) -> None:
        """Wait for what is still to be sent, but for no longer than one delivery may take."""
        deadline = time.monotonic() + TIME_LIMIT + 0.5
        for _thread, waiting in self._couriers:
            waiting.put(None)
        for (thread, _waiting), (name, _deliver) in zip(self._couriers, self._targets, strict=True):
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                self._failed(name, "it took too long")

    def send(self, state: State, message: str, about: str = "") -> None:
        """Queue an alert, unless this state is already raised for `about`. Returns at once."""
        if not self._couriers:
            return
        with self._lock:
            if (state, about) in self._raised:
                return
            self._raised[state, about] = None
            if len(self._raised) > _MOST_REMEMBERED:
                del self._raised[next(iter(self._raised))]
        where = os.path.basename(self._run["project"]) or self._run["machine"]
        text = f"Handrail run {self._run['run']} ({where}), {state.replace('_', ' ')}: {message}"
        # Chat services read `text` as markup, in which <!channel> would ping everyone.
        text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        alert: Alert = {"state": state, "message": message, **self._run, "at": time.time()}
        for _thread, waiting in self._couriers:
            waiting.put({"version": 1, **alert, "text": text})

    def clear(self, state: State, about: str = "") -> None:
        """The state has passed, so its return is news."""
        with self._lock:
            self._raised.pop((state, about), None)

    def _serve(self, name: str, deliver: Deliver, waiting: queue.SimpleQueue[Alert | None]) -> None:
        while alert := waiting.get():
            try:
                deliver(alert)
            except HandrailError as error:
                self._failed(name, str(error))
            except Exception as error:  # Its text may quote the URL.
                self._failed(name, type(getattr(error, "reason", None) or error).__name__)

    def _failed(self, name: str, cause: str) -> None:
        message = f"An alert to {name} was not delivered: {cause}."
        if message not in self.failures:
            self.failures.append(message)
            self.on_failure(message)


def _target(url: str) -> tuple[str, Deliver]:
    scheme, separator, _rest = url.partition("://")
    if not separator or not scheme.isalnum() or len(scheme) > 20:
        raise UsageError("--alert takes a URL, such as https://example.com/hook or ntfy://topic.")
    if scheme.lower() not in ("http", "https"):
        return f"{scheme}://...", _apprise(scheme, url)
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.port != 0 and url.isascii() and len(url.split()) == 1
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"--alert: the {scheme}:// URL has a bad host, port or character.")
    return f"{parts.scheme}://{parts.hostname}/...", partial(_post, url)


def _post(url: str, alert: Alert) -> None:
    import base64
    import urllib.request

    parts = urlsplit(url)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    headers = {"Content-Type": "application/json", "User-Agent": "handrail"}
    if parts.username is not None:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    # No redirect handler: it would turn the POST into an empty GET, and call that a success.
    opener = urllib.request.OpenerDirector()
    for handler in ("ProxyHandler", "HTTPHandler", "HTTPSHandler"):
        opener.add_handler(getattr(urllib.request, handler)())
    request = urllib.request.Request(bare, json.dumps(alert).encode(), headers)
    with opener.open(request, timeout=TIME_LIMIT) as reply:
        if reply.status >= 300:
            raise HandrailError(f"it answered with status {reply.status}")


def _run(command: str, project: str, alert: Alert) -> None:
    line = json.dumps(alert).encode() + b"\n"
    done = run_command(command, cwd=project or None, input=line, timeout=TIME_LIMIT, keep=0)
    if done.status is None:
        raise HandrailError("it took too long")
    if done.status:
        raise HandrailError(f"it exited with status {done.status}")


def _apprise(scheme: str, url: str) -> Deliver:
    try:
        import apprise
    except ImportError as error:
        raise UsageError(f"--alert {scheme}://... needs apprise: pip install apprise.") from error
    service = apprise.Apprise()
    if not service.add(url):
        raise UsageError(f"--alert: apprise does not accept this {scheme}:// URL.")

    def deliver(alert: Alert) -> None:
        title = f"Handrail run {alert['run']}: {alert['state']}"
        body = f"{alert['message']}\n{alert['project']}".encode(errors="replace").decode()
        if not service.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
            raise HandrailError("the service refused it, or could not be reached")

    return deliver
