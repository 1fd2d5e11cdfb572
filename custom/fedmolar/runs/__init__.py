"""The run folder: its layout, its records, and who may write to it."""
