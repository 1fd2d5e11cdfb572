"""Lower third molars cut from whole radiographs, by the tooth annotations of five formats."""
