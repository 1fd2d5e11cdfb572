"""From files on disk to checked cases: tables, images and splits."""
