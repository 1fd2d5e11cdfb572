"""One file for each thing that a user does. The commands are thin wrappers around these."""
