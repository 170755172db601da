"""Reports and letters for people to read."""
