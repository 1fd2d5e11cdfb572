"""Local, federated and pooled training of an image classifier on NVFlare, compared in one report."""

__version__ = "0.2.0"
