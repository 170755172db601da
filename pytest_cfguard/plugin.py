"""The hooks of `pytest --cfguard`."""
