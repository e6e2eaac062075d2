"""Edit a text file that has a line for each label, and keep its line ends and byte order mark."""

import codecs


def split_lines(content: bytes) -> list[str]:
    """Return the file's lines, each with its line end."""
    return content.decode("utf-8-sig").splitlines(keepends=True)


def join_lines(lines: list[str], added: list[str], like: bytes) -> bytes:
    """Return a file of these lines and then the added ones, in the style of the file `like`."""
    line_end, text = "\r\n" if b"\r\n" in like else "\n", "".join(lines)
    if added and text and text[-1] not in "\r\n":
        text += line_end
    mark = codecs.BOM_UTF8 if like.startswith(codecs.BOM_UTF8) else b""
    return mark + (text + "".join(line + line_end for line in added)).encode()
