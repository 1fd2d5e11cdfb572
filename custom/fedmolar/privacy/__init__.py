"""The arithmetic of secure sums and of differential privacy, on plain arrays. docs/privacy.md has the threat model."""
