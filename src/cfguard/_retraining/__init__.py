"""Refitting a classifier so that it honors the open commitments."""
