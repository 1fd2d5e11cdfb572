"""Finding the lower third molars on a radiograph that has no annotations."""
