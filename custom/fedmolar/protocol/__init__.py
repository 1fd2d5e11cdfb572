"""What the server and the sites agree on: the plan of a study, and the messages of each task."""
