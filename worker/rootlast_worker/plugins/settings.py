"""The base class of the built-in plugins' settings."""

from pydantic import BaseModel, ConfigDict


class SettingsModel(BaseModel):
    """Rejects unknown keys, both in validation and in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
