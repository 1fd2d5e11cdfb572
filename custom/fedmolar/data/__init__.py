"""From files on disk to batches: tables, images, splits, transforms and phantoms."""
