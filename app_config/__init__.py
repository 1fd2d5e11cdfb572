"""The presets, installed as `fedmolar.presets`."""
