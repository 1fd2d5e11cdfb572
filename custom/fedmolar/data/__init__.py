"""From files on disk to checked cases: tables, images, splits and phantoms."""
