"""Two of NVFlare's own message cells on loopback, named as a job's processes are."""

import time

import pytest
import torch
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming.stream_const import STREAM_WINDOW_SIZE

from fedmolar.deploy.loopback import trial_project
from fedmolar.flare.heartbeat import heartbeat, watch_transfers
from support.commands import wait_until

# More than NVFlare sends unacknowledged. Anything less can arrive whole, and then get a single receipt.
LARGE = STREAM_WINDOW_SIZE + 8 * 1024 * 1024


def reply_with_bytes(request):
    return Message({}, bytes(request.payload["down"]))


@pytest.fixture(scope="module")
def link():
    url = f"tcp://localhost:{trial_project([])['participants'][0]['fed_learn_port']}"
    server, site = (Cell(name, url, secure=False, credentials={}) for name in ("server", "site-1.job"))
    server.register_request_cb(channel="test", topic="reply", cb=reply_with_bytes)
    signs = []
    watch_transfers(server, signs.append)
    server.start()
    site.start()
    wait_until(lambda: site.is_cell_connected("server"))

    def exchange(up, down):
        signs.clear()
        request = Message({}, {"up": bytes(up), "down": down})
        reply = site.send_request(target="server", channel="test", topic="reply", request=request, timeout=60)
        assert len(reply.payload) == down
        return signs

    yield exchange
    site.core_cell.stop()
    server.core_cell.stop()


def test_the_small_messages_of_a_hung_site_are_no_sign_of_life(link):
    assert link(up=1000, down=1000) == []


@pytest.mark.parametrize(("up", "down"), [(LARGE, 1), (1, LARGE)])
def test_a_transfer_gives_signs_of_life_while_it_lasts(link, up, down):
    signs = link(up, down)
    wait_until(lambda: len(signs) >= 2, seconds=30)  # The site has its reply before the server hears the last receipt.
    assert set(signs) == {"site-1"}


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_busy_processor_is_a_sign_of_life_unless_it_may_be_waiting_for_a_gpu(monkeypatch, on_gpu):
    looks, beats = iter(range(10**6)), []
    monkeypatch.setattr("fedmolar.flare.heartbeat._BEAT_SECONDS", 0.001)
    monkeypatch.setattr(time, "process_time", lambda: next(looks))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: on_gpu)
    with heartbeat(lambda: beats.append(1)) as progressed:
        wait_until(lambda: 10**6 - looks.__length_hint__() > 6)
        assert bool(beats) != on_gpu
        progressed()
        wait_until(lambda: beats)
