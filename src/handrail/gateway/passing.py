"""A request that is no turn of a conversation. It passes unchanged, but not past the cap."""

from handrail.gateway.http.client import Client
from handrail.gateway.http.errors import Broken
from handrail.gateway.http.server import Incoming
from handrail.gateway.meter import Meter
from handrail.gateway.outlet import Refusal
from handrail.gateway.upstream import MOST_REPLY_BYTES, end_to_end, model_in, unreachable
from handrail.supervisor.session import Session
from handrail.wire.billing import billing_of, model_of, usage_in


async def pass_through(
    session: Session, client: Client, http: Incoming, url: str, body: bytes
) -> None:
    """Raises Refusal."""
    billing, kind = billing_of(http.target) if http.method == "POST" else ("free", "")
    if billing == "otherwise":
        unpriced(session, kind)
    if billing == "unknown" and session.settings.budget is not None and model_of(body):
        message = "A request that names a model went to a path that Handrail does not know."
        session.notice("NOT_PRICED", f"{message} If it was billed, --budget did not count it.")
    if billing not in ("input", "tokens"):
        await _Passage(session, client, http, url).carry(body)
        return
    meter = Meter(session, url, http.headers, "side")
    model = model_of(body) or model_in(url)
    await meter.reserve(model, len(body), max_output=1 if billing == "input" else None)
    passage = _Passage(session, client, http, url, meter)
    try:
        await passage.carry(body)
    finally:
        size = len(passage.heard) if billing == "tokens" else 0
        await meter.settle(usage_in(passage.heard), complete=http.ended, reply_bytes=size)


def unpriced(session: Session, kind: str) -> None:
    """Refuse under a cap what cannot be counted towards it, and otherwise tell the report."""
    message = f"Handrail cannot price {kind}"
    if session.settings.budget is None:
        session.journal.notice("NOT_PRICED", f"{message}, so the cost leaves them out.")
        return
    message += ", so under --budget it refuses them. Send them straight to the provider."
    session.notice("UNPRICED_REFUSED", message)
    raise Refusal(403, "UNPRICED_REFUSED", message)


class _Passage:
    def __init__(
        self, session: Session, client: Client, http: Incoming, url: str, meter: Meter | None = None
    ) -> None:
        self.heard = bytearray()
        self._session, self._client, self._http, self._url = session, client, http, url
        self._meter = meter

    async def carry(self, body: bytes) -> None:
        http, meter = self._http, self._meter
        try:
            sent = await self._client.send(http.method, self._url, end_to_end(http.headers), body)
            with sent as response:
                if meter:
                    meter.answered(response.status)
                http.begin(response.status, end_to_end(response.headers), response.length)
                while chunk := await response.some(MOST_REPLY_BYTES - len(self.heard)):
                    self.heard += chunk if meter else b""
                    http.write(chunk)
                    await http.drain()
                http.end()
        except Broken as error:
            if not http.begun:
                if meter:
                    meter.failed(error)
                raise unreachable(self._session, self._client, self._url, error) from None
