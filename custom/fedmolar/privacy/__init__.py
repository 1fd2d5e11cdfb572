"""The arithmetic of secure sums and of differential privacy, on plain arrays."""
