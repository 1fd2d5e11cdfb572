"""What every group of settings has in common."""

from pydantic import BaseModel, ConfigDict

MAX_SITES = 256


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
