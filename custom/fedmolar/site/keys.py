"""A site's part in agreeing on keys for secure sums. They last for one job, and a study keeps one roster.

A real site holds them in memory only. On disk they could outlive the job, and unmask messages that were recorded.
"""

from __future__ import annotations

import json
import secrets

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from fedmolar.privacy.masks import Masker, new_key_pair
from fedmolar.privacy.signatures import NotSigned, sign, verify, verify_seal
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import KeyOffer
from fedmolar.protocol.tasks import AcceptRoster, KeyReply, OfferKey, Reply
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.folder import pinned
from fedmolar.site.sharing import Outgoing
from fedmolar_analysis.files import read_json, write_json


class Keys(BaseModel):
    """What a site keeps of one job's keys."""

    private: str = ""
    offer: KeyOffer | None = None
    roster: dict[str, str] = {}  # Each site's public exchange key, once they are accepted.
    fingerprints: dict[str, str] = {}  # Of the kits' keys that signed those.
    tokens: dict[str, str] = {}


def own_token(context: SiteContext, site: str) -> str:
    """Return the token of `site` in the study of `context`. It is another once the site has deleted its records."""
    return _sealing_key(context, site).public_key().public_bytes_raw().hex()


def offer_key(order: Order[OfferKey]) -> Outgoing:
    """Make a fresh exchange key for the site of `order`, and return its public half, sealed and signed."""
    context, site, kit = order.context, order.site, order.context.kit
    (private, public), token = new_key_pair(), own_token(context, site)
    statement = _statement(context, site, public, token)
    offer = KeyOffer(key=public, token=token, seal=_sealing_key(context, site).sign(statement).hex())
    if kit:
        offer.signature = sign(statement, (kit / "startup/client.key").read_bytes())
        offer.certificate = (kit / "startup/client.crt").read_text(encoding="utf-8")
    _keep(context, site, Keys(private=private, offer=offer))
    return Outgoing(KeyReply(offer=offer))


def accept_roster(order: Order[AcceptRoster]) -> Outgoing:
    """Check and keep the keys that `order` brings. A site that only tests does so too, to see the same fingerprints."""
    context, site, offers = order.context, order.site, order.request.offers
    keys, roster = _kept(context, site), {name: offer.key for name, offer in offers.items()}
    if sorted(roster) != context.plan.roster:
        raise SendableError("it refuses a roster that is not the study's.")
    # The certificate too. The coordinator could forge one for each site, and all would see the same fingerprints.
    if site in roster and offers[site] != keys.offer:
        raise SendableError("it refuses a roster without the key that it has just made.")
    keys.fingerprints = {name: _fingerprint(context, name, offers[name]) for name in sorted(offers)}
    if site in roster and keys.roster not in ({}, roster):
        raise SendableError("it refuses a second roster for the same key.")
    keys.roster, keys.tokens = roster, {name: offer.token for name, offer in offers.items()}
    # A peer that has forgotten the study would draw its share of the noise again, while this site gave its stored
    # answers. The server could then average that share away.
    first = pinned(context.privacy_folder(site) / "tokens.json", keys.tokens)
    if others := sorted({name for name, _ in first.items() ^ keys.tokens.items()}):
        raise SendableError(
            f"it refuses to go on with {', '.join(others)}, whose records of this study are gone, or who did not begin "
            "it. Start a new study."
        )
    _keep(context, site, keys)
    return Outgoing(Reply())


def agreed_keys(context: SiteContext, site: str) -> Keys:
    """Return the keys that `site` has accepted in the job of `context`, or raise SendableError."""
    if not (keys := _kept(context, site)).roster:
        raise SendableError("it has agreed on no keys for secure sums in this job.")
    return keys


def masker_of(context: SiteContext, site: str) -> Masker:
    """Return what masks the values of `site` in the job of `context`."""
    if site not in (keys := agreed_keys(context, site)).roster:
        raise SendableError("it takes no part in secure sums in this study.")
    return Masker(site, keys.private, keys.roster)


def _sealing_key(context: SiteContext, site: str) -> Ed25519PrivateKey:
    """It only signs, so it can stay on the disk: it unmasks nothing that was recorded."""
    secret = pinned(context.privacy_folder(site) / "seal.json", secrets.token_hex(32))
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret))


def _statement(context: SiteContext, site: str, key: str, token: str) -> bytes:
    """Sites that were given different settings make different statements, and so reject each other's keys."""
    return json.dumps(["fedmolar exchange key", context.plan.id, context.plan.terms, site, key, token]).encode()


def _fingerprint(context: SiteContext, site: str, offer: KeyOffer) -> str:
    statement, fingerprint = _statement(context, site, offer.key, offer.token), ""
    try:
        if context.kit:
            root = (context.kit / "startup/rootCA.pem").read_bytes()
            fingerprint = verify(statement, offer.signature, offer.certificate, site, root)
        verify_seal(statement, offer.seal, offer.token)
    except NotSigned as problem:
        raise SendableError(f"it refuses the key of {site}, which {problem}.") from None
    return fingerprint


def _kept(context: SiteContext, site: str) -> Keys:
    file = context.privacy_folder(site) / "keys.json"
    return Keys.model_validate(read_json(file) if context.simulated and file.exists() else context.keys)


def _keep(context: SiteContext, site: str, keys: Keys) -> None:
    if context.simulated:  # Any of its processes may take the site's next task.
        write_json(context.privacy_folder(site) / "keys.json", keys.model_dump())
    else:
        context.keys = keys.model_dump()
