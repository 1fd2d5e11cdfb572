"""Packs in which dentists label crops or draw boxes, and the merging of what they send back."""
