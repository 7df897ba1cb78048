"""The one error that users are meant to read."""


class UserError(Exception):
    """Something the user can put right. Its text is one line that names the cause and the fix."""
