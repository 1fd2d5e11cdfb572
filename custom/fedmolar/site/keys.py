"""A site's part in agreeing on keys for secure sums. They last for one job, and a study keeps one roster.

A real site holds them in memory only. On disk they could outlive the job, and unmask messages that were recorded.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping

from pydantic import BaseModel

from fedmolar.privacy.masks import Masker, new_key_pair
from fedmolar.privacy.signatures import NotSigned, Signer, verify
from fedmolar.protocol.envelopes import SendableError
from fedmolar.protocol.messages import KeyOffer
from fedmolar.protocol.tasks import AcceptRoster, KeyReply, OfferKey, Reply
from fedmolar.site.context import Order, SiteContext
from fedmolar.site.folder import pinned
from fedmolar.site.sharing import Outgoing
from fedmolar_analysis.files import read_json, safe_name, write_json


def offer_key(order: Order[OfferKey]) -> Outgoing:
    """Make a fresh exchange key for the site of `order`, and return its signed public half."""
    return Outgoing(KeyReply(offer=SiteKeys(order.context, order.site).offer()))


def accept_roster(order: Order[AcceptRoster]) -> Outgoing:
    """Check the keys that `order` brings, and keep them for this job."""
    SiteKeys(order.context, order.site).accept(order.request.offers)
    return Outgoing(Reply())


class Keys(BaseModel):
    """What a site keeps of one job's keys."""

    private: str = ""
    offer: KeyOffer | None = None
    roster: dict[str, str] = {}  # Each site's public exchange key, once they are accepted.
    fingerprints: dict[str, str] = {}  # Of the kits' keys that signed those.
    tokens: dict[str, str] = {}


class SiteKeys:
    """The keys of `site` in the job of `context`."""

    def __init__(self, context: SiteContext, site: str) -> None:
        self._context, self._site = context, site
        # In a simulation any process may take the site's next task.
        self._file = context.study_folder / "keys" / f"{safe_name(site)}.json" if context.simulated else None

    def offer(self) -> KeyOffer:
        """Make and keep a key pair, and return the public key, signed with the kit's."""
        if self._site not in self._context.plan.roster:
            raise SendableError("it takes no part in secure sums in this study.")
        private, public = new_key_pair()
        token = pinned(self._context.privacy_folder(self._site) / "token.json", secrets.token_hex(16))
        signer = self._signer()
        signature = signer.sign(self._statement(self._site, public, token))
        offer = KeyOffer(key=public, token=token, signature=signature, certificate=signer.certificate)
        self._write(Keys(private=private, offer=offer))
        return offer

    def accept(self, offers: Mapping[str, KeyOffer]) -> None:
        """Check and keep each site's `offers`. A site that only tests does so too, to see the same fingerprints."""
        keys, roster = self._read(), {site: offer.key for site, offer in offers.items()}
        if sorted(roster) != self._context.plan.roster:
            raise SendableError("it refuses a roster that is not the study's.")
        # The certificate too. The coordinator could forge one for each site, and all would see the same fingerprints.
        if self._site in roster and offers[self._site] != keys.offer:
            raise SendableError("it refuses a roster without the key that it has just made.")
        fingerprints = {site: self._verify(site, offers[site]) for site in sorted(offers)}
        if self._site in roster and keys.roster not in ({}, roster):
            raise SendableError("it refuses a second roster for the same key.")
        tokens = {site: offer.token for site, offer in offers.items()}
        self._keep_one_roster(tokens)
        self._write(keys.model_copy(update={"roster": roster, "fingerprints": fingerprints, "tokens": tokens}))

    def agreed(self) -> Keys:
        """Return the keys that were accepted; a study without secure sums may have none."""
        keys = self._read()
        if self._context.plan.secure and not keys.roster:
            raise SendableError("it has agreed on no keys for secure sums in this job.")
        return keys

    def masker(self) -> Masker:
        """Return what masks the site's values."""
        if self._site not in (keys := self.agreed()).roster:
            raise SendableError("it takes no part in secure sums in this study.")
        return Masker(self._site, keys.private, keys.roster)

    def _keep_one_roster(self, tokens: dict[str, str]) -> None:
        """Across the jobs that resume a study, too.

        A peer that has forgotten the study would draw its share of the noise again, while this site gave its stored
        answers. The server could then average that share away.
        """
        first = pinned(self._context.privacy_folder(self._site) / "roster.json", tokens)
        if first.keys() != tokens.keys():
            raise SendableError("it refuses a second roster: this study began with other sites.")
        if forgetful := [site for site in sorted(tokens) if tokens[site] != first[site]]:
            raise SendableError(
                f"it refuses to go on with {', '.join(forgetful)}, whose records of this study are gone. "
                "Start a new study."
            )

    def _statement(self, site: str, key: str, token: str) -> str:
        """Sites that were given different settings make different statements, and so reject each other's keys."""
        plan = self._context.plan
        return json.dumps(["fedmolar exchange key", plan.id, plan.terms, site, key, token])

    def _signer(self) -> Signer:
        if self._context.kit is None:
            return Signer.throwaway(self._site)
        startup = self._context.kit / "startup"
        return Signer.of((startup / "client.key").read_bytes(), (startup / "client.crt").read_text(encoding="utf-8"))

    def _verify(self, site: str, offer: KeyOffer) -> str:
        kit = self._context.kit
        root = (kit / "startup" / "rootCA.pem").read_text(encoding="utf-8") if kit else None
        statement = self._statement(site, offer.key, offer.token)
        try:
            return verify(statement, offer.signature, offer.certificate, site, root)
        except NotSigned as problem:
            raise SendableError(f"it refuses the key of {site}, which {problem}.") from None

    def _read(self) -> Keys:
        return Keys.model_validate(read_json(self._file) if self._file and self._file.exists() else self._context.keys)

    def _write(self, keys: Keys) -> None:
        if self._file:
            write_json(self._file, keys.model_dump())
        else:
            self._context.keys = keys.model_dump()
