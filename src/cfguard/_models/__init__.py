"""The one way into the user's model: unwrapping, calling, scoring, refitting, fingerprinting."""
