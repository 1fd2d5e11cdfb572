"""The choices an analysis depends on. A run saves them before it trains, as its `analysis` settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

# For each value of `threshold_data`: its splits, and its name in a sentence.
THRESHOLD_SPLITS = {"validation": ("validation",), "train": ("train",), "both": ("train", "validation")}
THRESHOLD_DATA = {"validation": "validation", "train": "training", "both": "training and validation"}


class AnalysisOptions(BaseModel):
    """The margin, the threshold's rule and data, and what else the report shows."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    margin: float = Field(0.05, gt=0, lt=0.5, description="Non-inferiority margin, in AUC.")
    threshold_rule: Literal["youden", "sensitivity", "mean_j", "median_j", "worst_j"] = Field(
        "youden", description="The rule behind each model's default threshold."
    )
    threshold_data: Literal["validation", "train", "both"] = Field(
        "validation", description="The data that thresholds are chosen on."
    )
    sensitivity: float = Field(0.9, gt=0, le=1, description="The sensitivity that the triage threshold reaches.")
    subgroups: tuple[str, ...] = Field((), description="Manifest columns to break the metrics down by.")
    pictures: bool = Field(True, description="Whether the report shows Grad-CAM, which holds pictures of patients.")
