"""The statistics: arrays in, estimates out. Nothing here knows of models, sites or reports."""
