"""From an image file to the bytes that a network is shown."""
