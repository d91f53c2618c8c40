"""The one exception that stands for a user's mistake."""


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""
