"""The mark of an error whose message must not reach a log."""


class PersonalValueError(ValueError):
    """The message quotes a person's value, such as a cell of X or y. The gate hides it.

    Write each such value with `repr`: numbers and quoted text are what is hidden.
    """
