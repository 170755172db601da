"""What a person can change and at what cost, and the one check of both."""
