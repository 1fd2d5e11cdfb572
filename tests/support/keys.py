"""The steps of `fedmolar keys`, with each side reading only what the other's command printed."""

import re
from pathlib import Path


def printed(outcome):
    """The file to send, and the fingerprint to tell."""
    assert outcome.code == 0, outcome.text
    return Path(re.search(r"Send (.+\.zip) to", outcome.out)[1]), outcome.out.split()[-1]


def certify(cli, authority, kit, name=None):
    """A new site's kit if a name is given, and otherwise a renewal."""
    request, key = printed(cli("keys", "request", kit, *(["--name", name] if name else [])))
    approval = cli("keys", "approve", authority, request, "--fingerprint", key, *([] if name else ["--renew"]))
    answer, root = printed(approval)
    outcome = cli("keys", "install", kit, answer, *(["--fingerprint", root] if name else []))
    assert outcome.code == 0, outcome.text
    return kit
