"""The report's figures. Each function returns a matplotlib figure and writes nothing."""
