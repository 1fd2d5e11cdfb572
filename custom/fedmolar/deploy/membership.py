"""`fedmolar keys remove`: which sites a running server lets in."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path

from fedmolar.deploy.admin import Admin, connect
from fedmolar.errors import InputError

_PATIENCE_SECONDS = 30


def remove_site(kit: Path, site: str) -> str:
    """What happened, in words. The server bars any name it is given, so a misspelt one must not pass for a success."""
    with _connect(kit) as admin:
        connected = admin.connected_sites()
        admin.bar(site)
    if site in connected:
        return f"{site} is disconnected, and the server will turn it away."
    return (
        f"The server will turn away a site named {site}. Warning: none of that name was connected, so check "
        f"the spelling. Connected: {', '.join(connected) or 'none'}."
    )


def readmit_site(kit: Path, site: str) -> str:
    with _connect(kit) as admin:
        if not admin.unbar(site):
            raise InputError(f"No site named {site} has been removed.")
    return f"{site} can connect again, once it is started."


def _connect(kit: Path) -> AbstractContextManager[Admin]:
    return connect(kit, _PATIENCE_SECONDS, show=lambda _: None)
