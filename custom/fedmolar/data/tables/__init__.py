"""Reading the tables that users bring: manifests, labels, ratings and predictions."""
