"""What a study trains: one model for each variant, fold, seed and arm, and for each site in the local arm."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from fedmolar.data.fingerprint import digest
from fedmolar.errors import InputError
from fedmolar.privacy.accounting import cost_of
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.protection import check_epsilon, check_secure_sums
from fedmolar.protocol.validation import FrozenModel
from fedmolar.settings.loading import DEFAULT_VARIANT, variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import ARMS, CENTRALIZED, EXACT, LOCAL, model_name, strategy_class
from fedmolar_analysis.files import read_json, safe_name
from fedmolar_analysis.roles import POOLED, variant_without

STUDY_FILE = "study.json"
_FINISHED = "finished/"  # Before its name, the arm of a model that a study only scores.
FinishedModel = FrozenModel


class Training(BaseModel):
    model_config = ConfigDict(frozen=True)

    arm: str
    variant: str
    fold: int
    seed: int
    home: str | None = None  # The one site that trains a local or centralized model.

    @property
    def kind(self) -> str:
        """One of finished, local, centralized, personalised and federated."""
        if self.arm.startswith(_FINISHED):
            return "finished"
        return self.arm if self.home else "personalised" if strategy_class(self.arm).personalised else "federated"

    @property
    def model(self) -> str:
        """Its name in tables."""
        if self.arm.startswith(_FINISHED):
            return self.arm.removeprefix(_FINISHED)
        return f"{LOCAL}:{self.home}" if self.arm == LOCAL else model_name(self.arm)

    @property
    def replicate(self) -> str:
        return f"{safe_name(self.variant)}-fold{self.fold}-seed{self.seed}"

    @property
    def key(self) -> str:
        """A folder name that no other training of the study has."""
        return f"{safe_name(self.model)}-{self.replicate}"

    @property
    def columns(self) -> dict[str, str | int]:
        return {"model": self.model, "variant": self.variant, "fold": self.fold, "seed": self.seed}


class StudyPlan(BaseModel):
    """A study's settings and sites, from which every model to train follows.

    It is a job's `config/study.json`: a file of its own, because NVFlare expands braces in its own config files.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    local_site: str | None = None  # If set, the local arm trains at this site only.
    sites: tuple[str, ...] = Field(min_length=1)
    # Simulated clients that each stand in for any site. Without them, each site is a client of its own name.
    workers: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # Of each worker. Without them, each follows `run.device`.
    id: str | None = None  # Names the checkpoints of a deployed study, so that a later job can resume it.
    # The simulator alone obeys these two. Without manifests, each site draws phantoms.
    manifests: tuple[str, ...] = ()
    folder: str | None = None
    settings: Settings
    models: tuple[FrozenModel, ...] = ()  # If there are any, nothing trains: the sites validate these.

    @classmethod
    def read(cls, config_folder: Path) -> StudyPlan:
        return cls.model_validate(read_json(config_folder / STUDY_FILE))

    @property
    def clients(self) -> tuple[str, ...]:
        return self.workers or self.sites

    @cached_property
    def variants(self) -> dict[str, Settings]:
        """The named variants and, for leave-one-site-out, each of them again without each site."""
        named = variants_of(self.settings)
        return named | {name: testing_only(named[base], site) for name, (base, site) in self._without_a_site.items()}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The site that each variant of leave-one-site-out trains without."""
        return {name: site for name, (_, site) in self._without_a_site.items()}

    @cached_property
    def _without_a_site(self) -> dict[str, tuple[str, str]]:
        if not self.settings.split.leave_site_out:
            return {}
        return {
            variant_without(base, site): (base, site)
            for base in self.settings.variants or [DEFAULT_VARIANT]
            for site in self.sites
            if site not in self.settings.federation.test_only
        }

    def twin_of(self, training: Training) -> Training | None:
        """For a local model of leave-one-site-out, the same one in the variant that leaves no site out."""
        if training.arm != LOCAL or training.variant not in self._without_a_site:
            return None
        return training.model_copy(update={"variant": self._without_a_site[training.variant][0]})

    @property
    def secure(self) -> bool:
        return self.settings.privacy.secure_sum

    @property
    def roster(self) -> list[str]:
        """The sites of every secure sum. It follows from the plan alone, so that the server has no say in it later."""
        return sorted(set(self.sites) - set(self.settings.federation.test_only))

    @property
    def private(self) -> bool:
        """Whether all of the study is under differential privacy. A simulation may compare variants that are not."""
        return all(settings.privacy.epsilon for settings in self.variants.values())

    def is_noisy(self, training: Training) -> bool:
        return training.arm == EXACT and self.variants[training.variant].privacy.epsilon is not None

    @property
    def noise_shared_by(self) -> list[str]:
        """Empty where the server sees each site's own sums, so that each must add all the noise."""
        return self.roster if self.secure else []

    @cached_property
    def privacy_costs(self) -> dict[str, float]:
        """Of each model that has an epsilon, by its key."""
        noisy = {t.key: self.variants[t.variant].privacy for t in self.trainings(self.sites) if self.is_noisy(t)}
        return {key: cost_of(privacy.epsilon, privacy.delta) for key, privacy in noisy.items()}

    @cached_property
    def terms(self) -> str:
        """A hash of all that the study asks of sites. It leaves out its id, and how the work is carried out."""
        left_out: dict[str, Any] = {"id": True, "settings": {"run": True, "federation": {"timeout"}}}
        return digest(self.model_dump(mode="json", exclude=left_out))

    @property
    def has_replicates(self) -> bool:
        return len(self.variants) * len(self.settings.split.chosen_folds) * len(self.settings.seeds) > 1

    def tensorboard_run(self, training: Training, site: str) -> str:
        run = f"{safe_name(model_name(training.arm))}/{safe_name(site)}"
        return f"{training.replicate}/{run}" if self.has_replicates else run

    def training_sites(self, variant: str, available: Sequence[str]) -> list[str]:
        return [site for site in available if site not in self.variants[variant].federation.test_only]

    def trainings(self, available: Sequence[str]) -> list[Training]:
        """Within a replicate the longest come first, so that short local ones fill the processes at the end."""
        planned = []
        for seed in self.settings.seeds:
            for fold in self.settings.split.chosen_folds:
                for variant, settings in self.variants.items():
                    local_sites = [s for s in self.training_sites(variant, available) if self.local_site in (None, s)]
                    homes: dict[str, Sequence[str | None]] = {CENTRALIZED: [POOLED], LOCAL: local_sites}
                    for arm in sorted(settings.arms, key=lambda arm: (arm != CENTRALIZED, arm == LOCAL)):
                        planned += [
                            Training(arm=arm, variant=variant, fold=fold, seed=seed, home=home)
                            for home in homes.get(arm, [None])
                        ]
        return planned

    def check(self) -> None:
        """Refuse what could only fail once training has begun."""
        if self.local_site not in (None, *self.sites):
            raise InputError(f"local_site is {self.local_site}, but the sites are {', '.join(self.sites)}.")
        if reserved := [name for name in self.settings.variants if "without:" in name]:
            raise InputError(f"Rename the variant {reserved[0]}: `without:` marks those of split.leave_site_out.")
        self.check_protection()
        for variant, settings in self.variants.items():
            names = [model_name(arm) for arm in settings.arms]
            for arm in settings.arms:
                if not (learner := learner_of(settings.model)).takes(arm):
                    raise InputError(f"{arm} {learner.refusal}")
                strategy_class(arm).refuse_settings(settings)
                if names.count(model_name(arm)) > 1 or (arm not in ARMS and model_name(arm) in ARMS):
                    raise InputError(f"The arm {arm} would share the name {model_name(arm)}. Rename its class.")
            training = self.training_sites(variant, self.sites)
            if not training:
                raise InputError("No site is left to train. Change federation.test_only or split.leave_site_out.")
            if (settings.federation.quorum or 0) > len(training):
                raise InputError(f"federation.quorum is {settings.federation.quorum}, but {len(training)} sites train.")
            if settings.federation.test_only or settings.federation.fraction < 1:
                _refuse_arms_that_need_every_site(settings)
            if CENTRALIZED in settings.arms and not self.workers:
                raise InputError("Real sites cannot pool their images. Take centralized out of arms.")

    def check_protection(self, real_sites: bool = False) -> None:
        for settings in self.variants.values():
            if settings.privacy.epsilon:
                check_epsilon(settings)
                if real_sites and not self.private:
                    raise InputError(
                        "At real sites, every variant must set privacy.epsilon if one does, or the others would reveal "
                        "what it hides. Measure its cost in a simulation."
                    )
            if self.secure:
                check_secure_sums(settings, self.roster)

    def check_for_untrained_sites(self) -> None:
        """For when a site turns out to have no training cases."""
        for settings in self.variants.values():
            _refuse_arms_that_need_every_site(settings)


def _refuse_arms_that_need_every_site(settings: Settings) -> None:
    for arm in settings.arms:
        if strategy_class(arm).needs_every_site:
            raise InputError(
                f"{arm} has no model for a site that never trains, so it cannot go with sites that only test, "
                "split.leave_site_out or federation.fraction."
            )


def testing_only(settings: Settings, site: str) -> Settings:
    federation = settings.federation.model_copy(update={"test_only": (*settings.federation.test_only, site)})
    return settings.model_copy(update={"federation": federation})
