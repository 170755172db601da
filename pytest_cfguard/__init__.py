"""The pytest plugin of cfguard."""
