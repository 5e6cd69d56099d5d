"""Recognises a token or a private key that was pasted into a spec, so that no message shows it."""

import re

_TOKEN = r"\b(?:gh[pousr]_|github_pat_)[\w.-]{16,}"
_KEY_START = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
# An RSA key's text starts so, in PKCS#1 and in PKCS#8. The second is how a PEM starts if it is encoded once more.
_BARE_KEY = r"\b(?:MII|LS0tLS1CRUdJTi)[A-Za-z0-9+/=]{40,}"
_KEY_LINES = r"(?:(?:\s|\\+[rn])*+[A-Za-z0-9+/=]++(?![\w-]*:))*+"
_SECRET = re.compile(rf"{_TOKEN}|(?:{_KEY_START}|{_BARE_KEY}){_KEY_LINES}")


def holds_secret(text: str) -> bool:
    return _SECRET.search(text) is not None


def masked(text: str) -> str:
    """The text with a `*` for each character of a secret, so that lines and columns stay where they are."""
    return _SECRET.sub(lambda found: re.sub(r"\S", "*", found[0]), text)
