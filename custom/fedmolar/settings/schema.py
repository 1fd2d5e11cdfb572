"""Every setting, with its range and meaning. The defaults are the paper's method."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    StrictInt,
    field_validator,
    model_validator,
)

from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.task import MAX_CLASSES

MAX_SITES = 256
WIDE = "wide"  # The view of every image whose file names no other.
SharingLevel = Literal["summaries", "histograms", "cases"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Section(BaseModel):
    """A group of settings: frozen, and refusing unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class DataSettings(Section):
    """What the labels are about, and how a manifest is read."""

    task: str | None = Field(
        None,
        max_length=300,
        description="The task in your words, for the report's title and methods, as in `Detecting glaucoma on fundus "
        "photographs`. Unset, the paper's labels are about the molar and the canal, and others go by their names.",
    )
    classes: tuple[str, ...] | None = Field(
        None,
        min_length=2,
        max_length=MAX_CLASSES,
        description="Your own labels, as `[negative,positive]` or `[a,b,c]`. `[1,2,3]` is the paper's three grades.",
    )
    ordered: bool = Field(False, description="More than two classes are grades, the mildest first.")
    columns: dict[str, str] = Field({}, description="A column's title by its role, as `--column ROLE=TITLE` gives it.")
    one_image_per_patient: bool = Field(
        False, description="Every image without a patient id is another person's. DICOM's Patient ID is then not read."
    )
    ids_by_site: bool = Field(False, description="Each site numbers its own patients, so one id at two is two people.")
    sites: int | None = Field(None, ge=2, le=MAX_SITES, description="Deal the patients into this many simulated sites.")
    skew: Literal["none", "label", "size"] = Field(
        "none", description="How simulated sites differ: not at all, in class balance, or in size only."
    )
    alpha: float = Field(0.5, gt=0, description="Dirichlet concentration of the skew; smaller is more uneven.")

    @field_validator("columns", mode="before")
    @classmethod
    def _nothing_is_no_column(cls, columns: Any) -> Any:
        return {role: title or "" for role, title in columns.items()} if isinstance(columns, dict) else columns


class ImageSettings(Section):
    """How an image is prepared. A model file keeps these, so that new images are prepared as its own were."""

    size: int = Field(224, ge=32, le=1024, description="Side of the model's input, in pixels.")
    scaling: Literal["full_range", "robust"] = Field(
        "full_range", description="`robust` leaves extreme pixels, as of a burnt-in letter, out of the grey scale."
    )
    clahe_clip: float = Field(2.0, ge=0, description="CLAHE clip limit; 0 turns CLAHE off.")
    clahe_tiles: int = Field(8, ge=1, le=64, description="CLAHE tiles along each side.")


class ModelSettings(Section):
    """The network, and the weights that it starts from."""

    name: str = Field(
        "resnet34",
        description="A torchvision classifier, `small_resnet`, `hf:OWNER/REPO`, `timm:NAME`, or `module:function`.",
    )
    weights: str = Field(
        "imagenet",
        description="`imagenet` (the network's own published weights), `none`, a safetensors file, or `hf:OWNER/REPO`.",
    )
    args: dict[str, JsonValue] = Field({}, description="Keyword arguments for a network given as `module:function`.")
    layer: StrictInt | str | None = Field(
        None,
        description="Freeze the network, cut it off after this layer, and fit a linear head. "
        "A name such as `layer3`, or n for a transformer's nth block.",
    )
    grid: int = Field(4, ge=1, le=16, description="With `model.layer`: cells along each side of the layer's map.")
    centre: float = Field(
        1.0, gt=0, le=1, description="With `model.layer`: the central share of the map's side that those cells cover."
    )

    @property
    def frozen(self) -> bool:
        """Whether the network is a frozen encoder under a linear head."""
        return self.layer is not None

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))  # Pydantic's own cannot hash a dict.


class ViewSettings(Section):
    """The view of each case that a study takes where its data have it. Other data are taken as they are."""

    name: str = Field(
        WIDE, pattern="^[a-z]{1,20}$", description="`roots` takes the manifest's `image_roots` in place of `image`."
    )
    size: int | None = Field(None, ge=32, le=1024, description="`image.size` in that view, unless you set that too.")
    centre: float | None = Field(None, gt=0, le=1, description="`model.centre` in that view, unless you set that too.")


class PhantomSettings(Section):
    """The cohort that is drawn where no manifest is given."""

    sites: int = Field(8, ge=1, le=MAX_SITES, description="Phantom sites; past eight, Table 1's rows repeat.")
    scale: float = Field(0.4, gt=0, le=20, description="Phantom cases as a multiple of Table 1's counts.")
    seed: Seed = Field(0, description="Seed of the phantom cohort.")


class SplitSettings(Section):
    """How patients are dealt into training, validation and test data."""

    seed: Seed = Field(0, description="Seed of the split, and of dealing simulated sites.")
    folds: int = Field(10, ge=2, le=100, description="The test set is one of this many parts of the patients.")
    fold: NonNegativeInt | tuple[NonNegativeInt, ...] | Literal["all", "none"] = Field(
        0, description="Which part is the test set, from 0. A list or `all` runs several; `none` trains on everything."
    )
    leave_site_out: bool = Field(False, description="Also train without each site in turn, and test there.")

    @property
    def holds_out(self) -> bool:
        """Whether there are validation and test data."""
        return self.fold != "none"

    @property
    def chosen_folds(self) -> tuple[int, ...]:
        """The folds that are run."""
        if self.fold == "none":
            return (self.folds,)  # One past the last part, so that no patient is in it.
        if self.fold == "all":
            return tuple(range(self.folds))
        return (self.fold,) if isinstance(self.fold, int) else self.fold

    @model_validator(mode="after")
    def _folds_exist(self) -> Self:
        chosen = self.chosen_folds
        if not chosen or (self.holds_out and max(chosen) >= self.folds) or len(set(chosen)) < len(chosen):
            raise ValueError(f"split.fold must name different folds from 0 to {self.folds - 1}")
        if self.leave_site_out and (len(chosen) > 1 or not self.holds_out):
            raise ValueError("split.leave_site_out tests on a site's every case, so it takes one split.fold")
        return self


class AugmentSettings(Section):
    """The random changes to training images."""

    images: Literal["copies", "all", "none"] = Field(
        "copies", description="Which training images are augmented: the upsampled copies, all, or none."
    )
    pad: int = Field(16, ge=0, description="Reflected border added before rotating, in pixels.")
    flip_probability: float = Field(0.5, ge=0, le=1, description="Chance of a horizontal flip.")
    rotation: float = Field(3.0, ge=0, le=180, description="Largest rotation, in degrees.")
    shift: float = Field(0.0, ge=0, le=0.5, description="Largest shift, as a share of the side.")
    scale: float = Field(0.0, ge=0, le=0.5, description="Largest zoom in or out, as a share.")
    jitter: float = Field(0.1, ge=0, lt=1, description="Largest change of brightness and of contrast, as a share.")
    blur_probability: float = Field(0.5, ge=0, le=1, description="Chance of a Gaussian blur over 5 pixels.")
    blur_sigma: float = Field(0.5, gt=0, description="Width of that blur, in pixels.")


class TrainSettings(Section):
    """How long and how a network trains, in every arm."""

    rounds: int = Field(5, ge=1, le=10_000, description="How often the sites' models are combined.")
    local_epochs: int = Field(2, ge=1, le=10_000, description="Epochs a round. Every arm trains rounds x this.")
    epoch_images: int | None = Field(
        None, ge=2, description="Cut each epoch to this many images, for a quick trial. Arms are then not comparable."
    )
    batch_size: int = Field(32, ge=2, description="Images in each step of the optimizer.")
    lr: float = Field(1e-4, gt=0, description="AdamW's learning rate.")
    weight_decay: float = Field(1e-5, ge=0, description="AdamW's weight decay.")
    schedule: Literal["constant", "cosine"] = Field(
        "constant", description="The learning rate stays, or falls along a cosine across all rounds."
    )
    balance: Literal["upsample", "weighted_loss", "none"] = Field(
        "upsample",
        description="Balance the training classes by repeating the rarer ones, by weighting the loss, or not at all.",
    )
    precision: Literal["auto", "fp32", "bf16"] = Field("auto", description="`auto` is bf16 where the hardware has it.")
    final: Literal["last", "best_validation"] = Field(
        "last", description="Keep the last round's model, or the round with the best validation AUC."
    )
    freeze: tuple[str, ...] = Field((), description="Layers whose weights stay as they began, as in `[conv1, layer1]`.")
    average_last: int = Field(1, ge=1, description="Average the weights of this many last rounds.")

    @property
    def epochs(self) -> int:
        """The epochs of all rounds together."""
        return self.rounds * self.local_epochs

    def cases_a_round(self, cases: int) -> int:
        """Return how many of a site's training `cases` a round goes through, counting each epoch."""
        return min(cases, self.epoch_images or cases) * self.local_epochs

    @model_validator(mode="after")
    def _one_final_model(self) -> Self:
        if self.average_last > self.rounds:
            raise ValueError("train.average_last cannot exceed train.rounds")
        if self.average_last > 1 and self.final != "last":
            raise ValueError("choose either train.average_last or train.final=best_validation")
        return self


class FederationSettings(Section):
    """Which sites take part, how they are weighed, and what they are asked for."""

    weighting: Literal["size", "equal"] = Field("size", description="Weigh sites by training cases, or equally.")
    fraction: float = Field(1.0, gt=0, le=1, description="Share of the sites that trains in a round.")
    keep_optimizer: bool = Field(False, description="Keep AdamW's moments between federated rounds.")
    test_only: tuple[str, ...] = Field((), description="Sites that never train; all their cases are test data.")
    sharing: SharingLevel = Field("cases", description="What the job asks of sites. A real site may allow less.")
    share_local_models: bool = Field(True, description="Ask sites for their own models, to score them elsewhere.")
    quorum: int | None = Field(None, ge=1, description="Go on while this many sites answer. Unset, all must.")
    timeout: int = Field(600, ge=10, description="Seconds without a sign of life before a site counts as lost.")


class StrategySettings(Section):
    """The parameters of single methods."""

    mu: float = Field(0.01, ge=0, description="FedProx: weight of the proximal term.")
    momentum: float = Field(0.5, ge=0, lt=1, description="FedAvgM: server momentum.")
    momentum_lr: float = Field(1.0, gt=0, description="FedAvgM: server learning rate.")
    adaptive_lr: float = Field(0.01, gt=0, description="FedAdam, FedYogi, FedAdagrad: server learning rate.")
    beta1: float = Field(0.9, ge=0, lt=1, description="FedAdam, FedYogi: decay of the first moment.")
    beta2: float = Field(0.99, ge=0, lt=1, description="FedAdam, FedYogi: decay of the second moment.")
    tau: float = Field(1e-3, gt=0, description="FedAdam, FedYogi, FedAdagrad: adaptivity floor.")
    trim: float = Field(0.2, ge=0, lt=0.5, description="Trimmed mean: share of sites dropped at each end.")
    freeze_after: float = Field(0.5, gt=0, le=1, description="FixBN: share of the rounds before statistics freeze.")
    finetune_rounds: int = Field(
        1, ge=0, description="Fine-tuning: how many of the last rounds each site trains alone."
    )
    ditto_lambda: float = Field(0.1, ge=0, description="Ditto: pull of a site's own model towards the global one.")
    penalties: tuple[PositiveFloat, ...] = Field(
        (10.0, 3.0, 1.0, 0.3, 0.1, 0.03),
        min_length=1,
        max_length=20,
        description="A head on a frozen encoder: the L2 penalties that validation chooses among.",
    )
    deviation_penalty: float = Field(
        1.0,
        gt=0,
        description="`exact_personal`: the penalty on a site's deviation, as a multiple of the shared head's.",
    )
    options: dict[str, Any] = Field({}, description="Free values for a strategy of your own.")


class PrivacySettings(Section):
    """What protects the sites and their patients."""

    bounded: bool = Field(
        False,
        description="`privacy.epsilon` covers all that the sites send, for held-out patients too. "
        "Each site holds out 30% of its patients, and `split.folds` has no effect.",
    )
    secure_sum: bool = Field(False, description="The server learns only the sum of the sites' updates.")
    epsilon: float | None = Field(
        None, ge=0.01, le=1000, description="Differential privacy of each `exact` model, for a training patient."
    )
    delta: float = Field(1e-5, ge=1e-12, le=0.01, description="The delta that goes with `privacy.epsilon`.")
    steps: int = Field(20, ge=1, le=1000, description="With `privacy.epsilon`: the noisy gradient steps of a fit.")
    filter: Literal["none", "percentile", "svt"] = Field(
        "none", description="NVFlare's PercentilePrivacy or SVTPrivacy, on every federated update."
    )
    args: dict[str, int | float] = Field({}, description="That filter's arguments, by NVFlare's names.")


class ComputeSettings(Section):
    """How a site uses its machine. At a real site these come from its own file, and the job's are ignored."""

    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="`auto`, `cpu`, `cuda` or `cuda:N`. A Mac's GPU (MPS) is not supported, and macOS is untested.",
    )
    threads: int | None = Field(
        None, ge=1, description="CPU threads of a site process. Unset, from the cores and the plan."
    )
    cuda_graphs: bool = Field(False, description="Replay the training step as a CUDA graph.")
    winograd: bool = Field(
        True, description="On a CPU in fp32, use Winograd's convolutions and oneDNN's matrix products."
    )
    resident_mb: int = Field(2048, ge=0, description="Images past this size stream from the cache, in MB.")
    cache: str | None = Field(None, description="A folder that keeps preprocessed images between runs.")


class RunSettings(ComputeSettings):
    """How a simulation uses this machine."""

    processes: int | None = Field(None, ge=1, le=MAX_SITES, description="Site processes. Unset, from cores and memory.")


class Settings(Section):
    """All settings of a study."""

    arms: tuple[str, ...] = Field(
        ("local", "centralized", "fedavg"),
        min_length=1,
        description="What to train: `local` at each site, `centralized` on pooled data, and federated methods.",
    )
    seeds: tuple[Seed, ...] = Field((0,), min_length=1, description="One training of every arm for each seed.")
    variants: dict[str, dict[str, Any]] = Field(
        {}, description="Named changes to these settings, compared in one study, as in `{slow: {train.lr: 1.0e-5}}`."
    )
    model: ModelSettings = ModelSettings()
    image: ImageSettings = ImageSettings()
    view: ViewSettings = ViewSettings()
    data: DataSettings = DataSettings()
    phantoms: PhantomSettings = PhantomSettings()
    split: SplitSettings = SplitSettings()
    augment: AugmentSettings = AugmentSettings()
    train: TrainSettings = TrainSettings()
    federation: FederationSettings = FederationSettings()
    strategy: StrategySettings = StrategySettings()
    privacy: PrivacySettings = PrivacySettings()
    analysis: AnalysisOptions = AnalysisOptions()
    run: RunSettings = RunSettings()

    @field_validator("arms", "seeds")
    @classmethod
    def _no_repeats(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(set(values)) < len(values):
            raise ValueError("each value may appear once")
        return values

    @model_validator(mode="after")
    def _border_fits(self) -> Self:
        if self.augment.pad >= self.image.size:
            raise ValueError("augment.pad must be smaller than image.size")
        return self
