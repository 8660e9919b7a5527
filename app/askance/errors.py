"""The one exception that stands for a user's mistake."""


class AskanceError(ValueError):
    """Bad input, options or files. The message names the cause and, where there is one, the fix."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise AskanceError(complaint)
