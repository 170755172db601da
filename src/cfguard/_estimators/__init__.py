"""The two meta-estimators, which wire the layers below."""
