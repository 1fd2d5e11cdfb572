"""The model, the one training loop and scoring. Nothing here imports NVFlare."""
