"""A study's plan: one model for each variant, fold, seed and arm, or the finished models that it only scores."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fedmolar.data.fingerprint import digest
from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.models.hub import Pin
from fedmolar.models.model_file import ModelInfo
from fedmolar.privacy.accounting import cost_of
from fedmolar.progress import say
from fedmolar.protocol.learners import NETWORK, Learner, learner_of
from fedmolar.protocol.protection import LEAST_ROSTER, check_bounded, check_epsilon, check_secure_sums
from fedmolar.settings.loading import DEFAULT_VARIANT, extended, validated, variants_of
from fedmolar.settings.schema import WIDE, Settings
from fedmolar.strategies import ARMS, CENTRALIZED, EXACT, LOCAL, model_name, strategy_class
from fedmolar_analysis.files import read_json, safe_name
from fedmolar_analysis.roles import POOLED, variant_without

STUDY_FILE = "study.json"
SERVER_FILES = Path("config") / "models"  # In the server's app: the files of the finished models.
_FINISHED = "finished/"  # With its name after it, the arm of a model that a study only scores.
_NAME_LETTERS = 28  # With the date and the random part, a study's id is then a folder's name as it stands.


class Training(BaseModel):
    """One model of a study."""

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
        """What the models that are compared with it have in common."""
        return f"{safe_name(self.variant)}-fold{self.fold}-seed{self.seed}"

    @property
    def key(self) -> str:
        """A folder name that no other model of the study has."""
        return f"{safe_name(self.model)}-{self.replicate}"

    @property
    def columns(self) -> dict[str, str | int]:
        """The cells that name it in a table's row."""
        return {"model": self.model, "variant": self.variant, "fold": self.fold, "seed": self.seed}


class FinishedModel(BaseModel):
    """A model that a study scores and does not train. The plan's hash fixes the weights that sites may be sent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # In tables, and of its file wherever one is kept.
    info: ModelInfo
    weights_hash: str

    @property
    def design(self) -> Architecture:
        """What its network is built from."""
        return self.info.design or Architecture(name=self.info.architecture)

    @property
    def threshold(self) -> float | None:
        """Rounded as logits are, so that a case exactly on it is called as `fedmolar predict` calls it."""
        return None if self.info.threshold is None else float(np.float32(self.info.threshold))

    @property
    def file_name(self) -> str:
        """The name of its file in a job, and in a run folder."""
        return f"{safe_name(self.name)}.safetensors"


class StudyPlan(BaseModel):
    """A study's settings and sites, from which all its models follow.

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
    models: tuple[FinishedModel, ...] = ()  # If there are any, the study is their validation, and nothing trains.
    view: str = WIDE  # That of the data, which each site finds for itself. The settings cover either case.
    # The server alone obeys these three.
    approval_seconds: int = 0  # How long it waits for the sites to approve the study.
    pins: dict[str, Pin] = Field(default_factory=dict)  # By variant, the initial weights that it must find.
    allow_training_images: bool = False  # Whether a validation goes on with cases that trained one of its models.

    @classmethod
    def read(cls, config_folder: Path) -> StudyPlan:
        """Return the plan in a job's `config_folder`. Its settings are whole, or the changes to a preset."""
        plan = read_json(config_folder / STUDY_FILE)
        settings = extended(plan["settings"], STUDY_FILE) if "extends" in plan["settings"] else plan["settings"]
        return cls.model_validate(plan | {"settings": validated(Settings, settings)})

    def in_view(self, view: str) -> StudyPlan:
        """Return the plan for data that were found to have this `view`. Its terms stay the same."""
        # Made afresh, as a copy would keep the cached properties.
        return self if view == self.view else self.model_validate(self.model_dump() | {"view": view})

    @property
    def clients(self) -> tuple[str, ...]:
        """The names of NVFlare's clients."""
        return self.workers or self.sites

    @cached_property
    def variants(self) -> dict[str, Settings]:
        """The named variants and, for leave-one-site-out, each of them again without each site."""
        named = variants_of(self.settings, self.view)
        return named | {name: testing_only(named[base], site) for name, (base, site) in self._without_a_site.items()}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The site that each variant of leave-one-site-out trains without."""
        return {name: site for name, (_, site) in self._without_a_site.items()}

    @cached_property
    def _without_a_site(self) -> dict[str, tuple[str, str]]:
        return {
            variant_without(base, site): (base, site)
            for base in self.settings.variants or [DEFAULT_VARIANT]
            for site in self.sites
            if self.settings.split.leave_site_out and site not in self.settings.federation.test_only
        }

    @cached_property
    def finished(self) -> dict[Training, FinishedModel]:
        """Each finished model, under the name that requests and records give it."""
        return {Training(arm=_FINISHED + one.name, variant=DEFAULT_VARIANT, fold=0, seed=0): one for one in self.models}

    def trainings(self, available: Sequence[str]) -> list[Training]:
        """Return the study's models, where the `available` sites can train.

        Within a replicate the longest come first, so that short local ones fill the processes at the end.
        """
        if self.models:
            return list(self.finished)
        planned = []
        for seed in self.settings.seeds:
            for fold in self.settings.split.chosen_folds:
                for variant, settings in self.variants.items():
                    local_sites = [s for s in self.training_sites(variant, available) if self.local_site in (None, s)]
                    homes: dict[str, Sequence[str | None]] = {CENTRALIZED: [POOLED], LOCAL: local_sites}
                    planned += [
                        Training(arm=arm, variant=variant, fold=fold, seed=seed, home=home)
                        for arm in sorted(self._arms(settings), key=lambda arm: (arm != CENTRALIZED, arm == LOCAL))
                        for home in homes.get(arm, [None])
                    ]
        return planned

    def _arms(self, settings: Settings) -> Collection[str]:
        """In a bounded study a real site fits its own head unasked. A simulation adds the head that has no noise."""
        if not self.bounded:
            return settings.arms
        return {*settings.arms, CENTRALIZED} if self.workers else [EXACT]

    @cached_property
    def planned(self) -> set[Training]:
        """Every model that a site may be asked about."""
        return set(self.trainings(self.sites))

    def training_sites(self, variant: str, available: Sequence[str]) -> list[str]:
        """Return those of the `available` sites that train in `variant`."""
        return [site for site in available if site not in self.variants[variant].federation.test_only]

    def settings_of(self, training: Training) -> Settings:
        """Return the settings of the variant of `training`. A finished model keeps its own way of preparing images."""
        settings, model = self.variants[training.variant], self.finished.get(training)
        return settings.model_copy(update={"image": model.info.image}) if model else settings

    def learner(self, training: Training) -> Learner:
        """Return the kind of learner of `training`. A finished model comes whole, so it is scored as a network."""
        return NETWORK if self.models else learner_of(self.variants[training.variant].model)

    def original_of(self, training: Training) -> Training | None:
        """For a local model of leave-one-site-out, return the same one in the variant that leaves no site out."""
        if training.arm != LOCAL or training.variant not in self._without_a_site:
            return None
        return training.model_copy(update={"variant": self._without_a_site[training.variant][0]})

    @property
    def has_replicates(self) -> bool:
        """Whether an arm trains more than once."""
        return len(self.variants) * len(self.settings.split.chosen_folds) * len(self.settings.seeds) > 1

    def tensorboard_run(self, training: Training, site: str) -> str:
        """Return the name under which TensorBoard shows `training` at `site`."""
        run = f"{safe_name(model_name(training.arm))}/{safe_name(site)}"
        return f"{training.replicate}/{run}" if self.has_replicates else run

    @property
    def secure(self) -> bool:
        """Whether the study has secure sums. A bounded one with too few sites for them does without."""
        return self.settings.privacy.secure_sum and not (self.bounded and len(self.roster) < LEAST_ROSTER)

    @property
    def bounded(self) -> bool:
        """Whether one epsilon covers all that the sites send. `check_protection` refuses what would make that false."""
        return self.settings.privacy.bounded

    @property
    def roster(self) -> list[str]:
        """The sites that train. It follows from the plan alone, so that the server has no say in a secure sum."""
        return sorted(set(self.sites) - set(self.settings.federation.test_only))

    def noise_sharers(self, site: str, shares_noise: bool) -> int:
        """Return how many sites' noise makes up all that a sum needs, where `site` `shares_noise` or does not.

        A bounded study counts on all but one, since a hospital that helps the server can subtract its own.
        """
        return len(self.roster) - self.bounded if shares_noise and site in self.roster else 1

    @property
    def private(self) -> bool:
        """Whether all of the study is under differential privacy. A simulation may compare variants that are not."""
        return all(settings.privacy.epsilon for settings in self.variants.values())

    def is_noisy(self, training: Training) -> bool:
        """Return whether `training` is fitted, or in a validation scored, under differential privacy."""
        private = self.bounded if self.models else training.arm == EXACT
        return private and self.variants[training.variant].privacy.epsilon is not None

    @cached_property
    def privacy_costs(self) -> dict[str, float]:
        """The cost of each model that has an epsilon, by its key."""
        noisy = {t.key: self.variants[t.variant].privacy for t in self.planned if self.is_noisy(t)}
        return {key: cost_of(privacy.epsilon, privacy.delta) for key, privacy in noisy.items()}

    @cached_property
    def terms(self) -> str:
        """A hash of all that the study asks of sites. It leaves out its id, and how the work is carried out."""
        left_out: dict[str, Any] = dict.fromkeys(
            ["id", "view", "approval_seconds", "pins", "allow_training_images"], True
        )
        left_out["settings"] = {"run": True, "federation": {"timeout"}}
        return digest(self.model_dump(mode="json", exclude=left_out))

    def check(self) -> None:
        """Raise InputError for what could otherwise fail only once training has begun."""
        if self.local_site not in (None, *self.sites):
            raise InputError(f"local_site is {self.local_site}, but the sites are {', '.join(self.sites)}.")
        if reserved := [name for name in self.settings.variants if "without:" in name]:
            raise InputError(f"Rename the variant {reserved[0]}: `without:` marks those of split.leave_site_out.")
        self.check_protection()
        for variant in () if self.models else self.variants:
            self._check_variant(variant)

    def check_protection(self, real_sites: bool = False) -> None:
        """Raise InputError for what the study's protections cannot cover. With `real_sites`, a site checks it too."""
        if self.models and self.roster:
            raise InputError("A validation must make every case a test case.")
        if self.bounded:
            check_bounded(self.settings, len(self.models))
        for settings in () if self.models and self.bounded else self.variants.values():
            if settings.privacy.epsilon:
                check_epsilon(settings)
                if real_sites and not self.private:
                    raise InputError(
                        "At real sites, every variant must set privacy.epsilon if one does, or the others would reveal "
                        "what it hides. Measure its cost in a simulation."
                    )
            if self.secure:
                check_secure_sums(settings, self.roster)

    def _check_variant(self, variant: str) -> None:
        settings, training = self.variants[variant], self.training_sites(variant, self.sites)
        names, learner = [model_name(arm) for arm in settings.arms], learner_of(settings.model)
        for arm in settings.arms:
            if not learner.takes(arm):
                raise InputError(f"{arm} {learner.refusal}")
            strategy_class(arm).refuse_settings(settings)
            if names.count(model_name(arm)) > 1 or (arm not in ARMS and model_name(arm) in ARMS):
                raise InputError(f"The arm {arm} would share the name {model_name(arm)}. Rename its class.")
        if not training:
            raise InputError("No site is left to train. Change federation.test_only or split.leave_site_out.")
        if (settings.federation.quorum or 0) > len(training):
            raise InputError(f"federation.quorum is {settings.federation.quorum}, but {len(training)} sites train.")
        if settings.federation.test_only or settings.federation.fraction < 1:
            refuse_arms_that_need_every_site(settings.arms)
        if CENTRALIZED in settings.arms and not self.workers:
            raise InputError("Real sites cannot pool their images. Take centralized out of arms.")


def refuse_arms_that_need_every_site(arms: Sequence[str]) -> None:
    """Raise InputError if one of `arms` has no model for a site that never trains."""
    for arm in arms:
        if strategy_class(arm).needs_every_site:
            raise InputError(
                f"{arm} has no model for a site that never trains, so it cannot go with sites that only test, "
                "split.leave_site_out or federation.fraction."
            )


def testing_only(settings: Settings, *sites: str) -> Settings:
    """Return `settings` with `sites` among those that never train."""
    federation = settings.federation.model_copy(update={"test_only": (*settings.federation.test_only, *sites)})
    return settings.model_copy(update={"federation": federation})


def study_id(name: str) -> str:
    """Return the id of a new study: its `name`, the date, and a random part. Each site names its folder by it."""
    words = "-".join(re.findall("[a-z0-9]+", name.lower()))[:_NAME_LETTERS].strip("-")
    return f"{words or 'study'}-{date.today()}-{secrets.token_hex(4)}"


def without_pooling(settings: Settings) -> Settings:
    """Return `settings` without the centralized arm, which real sites cannot have, and say so."""
    arms = tuple(arm for arm in settings.arms if arm != CENTRALIZED)
    if not arms:
        raise InputError("Real sites cannot pool their images, so centralized cannot be the only arm.")
    if arms != settings.arms:
        say("Real sites cannot pool their images, so there is no centralized arm.")
    return settings.model_copy(update={"arms": arms})
