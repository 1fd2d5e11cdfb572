"""The project and site templates, installed as `fedmolar.templates`."""
