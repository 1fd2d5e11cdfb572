"""Networks, their weights as plain arrays, and the model file."""
