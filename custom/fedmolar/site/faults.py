"""The earlier home of `sendable_cause`, until its users have moved."""

from fedmolar.site.answering import sendable_cause

__all__ = ["sendable_cause"]
