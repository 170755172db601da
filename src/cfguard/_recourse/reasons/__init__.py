"""The principal reasons for a decision: which of a person's values count most against them."""
