"""Text from headers, files and file names, made safe to show."""


def one_line(text: object) -> str:
    """Return text with every control character, the newline too, spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def printable(text: object) -> str:
    """Return text with every control character but the newline spelled out."""
    return "\n".join(map(one_line, str(text).split("\n")))
