"""A study as one site sees it: its data, its state on disk, and what it lets out."""
