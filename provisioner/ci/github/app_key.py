"""Reads an App's private key however it was pasted, and signs with it."""

import base64
import re
from functools import lru_cache
from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_der_private_key

# RS256 takes no smaller key (RFC 7518, 3.3).
_MIN_BITS = 2048
# How a PEM starts once it is base64 itself, as terraform-aws-github-runner stores it.
_ENCODED_PEM = "LS0tLS1CRUdJTi"
_DAMAGED = "a key that is cut short or damaged"
_ENCRYPTED = "a key that needs a passphrase"
_NOT_RSA = "a key that is not RSA"


class UnusableKeyError(Exception):
    """Says what the text is instead, as a noun phrase, and never quotes it."""


def signed_token(claims: dict[str, Any], pem: str) -> str:
    return jwt.encode(claims, read_key(pem), algorithm="RS256")


# OpenSSL tests the key's primes, which takes tens of milliseconds.
@lru_cache(maxsize=1)
def read_key(pem: str) -> RSAPrivateKey:
    """Takes PKCS#1, which GitHub gives, and PKCS#8, whatever has become of their line breaks."""
    try:
        key = load_der_private_key(base64.b64decode(_body(pem), validate=True), password=None)
    except TypeError:
        raise UnusableKeyError(_ENCRYPTED) from None
    except UnsupportedAlgorithm:
        raise UnusableKeyError(_NOT_RSA) from None
    except ValueError:
        raise UnusableKeyError(_DAMAGED) from None
    if not isinstance(key, RSAPrivateKey):
        raise UnusableKeyError(_NOT_RSA)
    if key.key_size < _MIN_BITS:
        raise UnusableKeyError(f"a key of fewer than {_MIN_BITS} bits")
    return key


def _body(text: str) -> str:
    """The base64 between a PEM's first and last line."""
    # JSON and .env files escape the line breaks, and consoles and shells drop them or make spaces of them.
    packed = re.sub(r"""\\+[rn]|[\\\s"'\ufeff]""", "", text)
    if packed.startswith(_ENCODED_PEM):
        return _body(base64.b64decode(packed).decode())
    if block := re.search(r"-----BEGIN([A-Z0-9]*)-----(.*?)(?:-----END|$)", packed):
        label, body = block.groups()
        if "ENCRYPTED" in label or body.startswith("Proc-Type"):
            raise UnusableKeyError(_ENCRYPTED)
        if label.endswith(("PUBLICKEY", "CERTIFICATE")):
            raise UnusableKeyError("a public key or a certificate")
        if label not in ("RSAPRIVATEKEY", "PRIVATEKEY"):
            raise UnusableKeyError("an OpenSSH key" if label.startswith("OPENSSH") else _NOT_RSA)
        return body
    if packed.startswith("MII"):
        return packed
    if packed.startswith("-----"):
        raise UnusableKeyError(_DAMAGED)
    if packed.lower().endswith(".pem"):
        raise UnusableKeyError("a file's name, not its content")
    if re.match(r"gh[pousr]_|github_pat_", packed):
        raise UnusableKeyError("a token, not a key")
    is_client_secret = re.fullmatch(r"[0-9a-f]{40}", packed)
    raise UnusableKeyError("a client secret, not a key" if is_client_secret else "no private key")
