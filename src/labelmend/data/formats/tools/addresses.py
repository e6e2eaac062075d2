"""The addresses by which labelling tools link to images. None of them is ever parse_file."""

from urllib.parse import parse_qs, quote, unquote, urlsplit

from labelmend.data.formats.writer import sibling_path

LOCAL_FILE_QUERY = "?d="
"""Label Studio serves a local file at an address that has its path in this query."""


def path_of(address: str) -> str:
    """Return the path of the file that an address points to."""
    if "://" not in address and LOCAL_FILE_QUERY not in address:
        return address
    url = urlsplit(address)
    return parse_qs(url.query).get("d", [unquote(url.path)])[0]


def sibling_address(address: str, relative: str) -> str:
    """Return the address of the file that lies at a relative path from another file's folder."""
    path = sibling_path(path_of(address), relative)
    if LOCAL_FILE_QUERY in address:
        return address.partition(LOCAL_FILE_QUERY)[0] + LOCAL_FILE_QUERY + quote(path)
    if "://" in address:
        url = urlsplit(address)
        return f"{url.scheme}://{url.netloc}{quote(path) if 'http' in url.scheme else path}"
    return path
