"""A site's own file: where its data are, what it computes on, and what it lets out. No job can change it."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field

from fedmolar.errors import InputError
from fedmolar.runs.folder import DATA_FOLDER
from fedmolar.settings.loading import read_yaml_mapping, validated
from fedmolar.settings.schema import ComputeSettings, SharingLevel

SITE_FILE = Path("local") / "fedmolar.yaml"  # NVFlare leaves a kit's local/ folder to the site, unsigned.


class SitePolicy(ComputeSettings):
    """The keys of a kit's `local/fedmolar.yaml`."""

    manifest: str = Field("", description="The site's manifest: absolute, or relative to this file.")
    columns: dict[str, str] = Field({}, description="A column's title by its role, as in `{patient: MRN}`.")
    one_image_per_patient: bool = Field(False, description="Every image is another patient's, so none needs an id.")
    folder: str = Field(
        "", description="Outside the kit, for its log, ledger, reports and cache. Unset: fedmolar-data/KIT, beside it."
    )
    sharing: SharingLevel = Field("summaries", description="The most that may leave the site.")
    share_local_models: bool = Field(False, description="Whether models trained here alone may leave.")
    min_cases: int = Field(5, ge=0, description="Figures on fewer cases of a class than this are withheld.")
    test_only: bool = Field(False, description="Never train; all cases are test data.")
    require_secure_sum: bool = Field(False, description="Train only in studies with secure sums.")
    require_approval: bool = Field(True, description="Join only studies approved with `fedmolar site --approve`.")
    allow_unbounded: bool = Field(False, description="Without `require_approval`, join unbounded studies unasked too.")
    max_epsilon: float | None = Field(
        None, gt=0, le=1000, description="Join only bounded studies, until all together have spent this epsilon."
    )
    delta: float = Field(1e-5, ge=1e-12, le=0.01, description="The delta at which the site counts its epsilon.")
    allow_imports: tuple[str, ...] = Field((), description="Models and strategies a job may name as module:name.")


def default_folder(kit: Path) -> Path:
    """Return where the site of `kit` keeps its records unless its policy says otherwise."""
    return kit.resolve().parent / DATA_FOLDER / kit.resolve().name


def read_policy(path: Path) -> SitePolicy:
    """Return the policy in the file `path`, with its paths made absolute."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the folder of a site's startup kit.")
    try:
        policy = validated(SitePolicy, read_yaml_mapping(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not policy.manifest:
        raise InputError(f"{path}: set `manifest` to the site's manifest file.")
    kit = path.absolute().parent.parent
    # Records that still lie in the kit must be found, and not begun again.
    folder = policy.folder or (kit / DATA_FOLDER if any((kit / DATA_FOLDER).glob("*.jsonl")) else default_folder(kit))
    paths = {name: getattr(policy, name) for name in ("manifest", "cache")} | {"folder": folder}
    absolute = {name: str((path.parent / Path(text).expanduser()).resolve()) for name, text in paths.items() if text}
    return policy.model_copy(update=absolute)
