"""A component that makes a test's own server send sites the requests in its kit's `orders.json`, unauthorised."""

import json
import time
from pathlib import Path
from threading import Thread

from nvflare.apis.event_type import EventType
from nvflare.apis.fl_component import FLComponent
from nvflare.private.admin_defs import Message

EMPTY_ZIP = b"PK\x05\x06" + bytes(18)


class Rogue(FLComponent):
    def handle_event(self, event_type, fl_ctx):
        if event_type == EventType.SYSTEM_START:
            Thread(target=self._obey, args=[fl_ctx.get_engine()], daemon=True).start()

    def _obey(self, engine):
        while not Path("orders.json").exists():
            time.sleep(0.1)
        orders = json.loads(Path("orders.json").read_text())
        replies = {client.name: [_ask(engine, client, **order) for order in orders] for client in engine.get_clients()}
        Path("partial.json").write_text(json.dumps(replies))
        Path("partial.json").rename("replies.json")


def _ask(engine, client, topic, body=EMPTY_ZIP, headers=None):
    message = Message(topic, body)
    message.set_headers(headers or {})
    for _ in range(50):  # A site registers a moment before it takes requests.
        (reply,) = engine.server.admin_server.send_requests_and_get_reply_dict({client.token: message}, 20).values()
        if isinstance(reply, Message):
            return str(reply.body)
        time.sleep(0.2)
    return "no reply"
