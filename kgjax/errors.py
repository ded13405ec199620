"""The one exception that users are meant to see."""


class UserError(ValueError):
    """A user's mistake. The message names the cause, the place and the way out."""
