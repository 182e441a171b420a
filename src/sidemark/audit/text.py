"""Text from headers and file names, made fit to show."""


def printable(text: str) -> str:
    """With control characters, direction overrides and undecodable bytes spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
