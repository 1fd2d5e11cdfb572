"""The server's side of a study: meeting the sites, training in rounds, and gathering scores."""
