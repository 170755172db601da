"""Users' tables, labels and groups, whichever container and dtypes they come in."""
