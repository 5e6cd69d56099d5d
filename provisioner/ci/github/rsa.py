"""Reads an RSA private key, and signs with it as RS256 asks. Lambda's Python has no library that does."""

import base64
import hashlib
import re
from dataclasses import dataclass, field

# DER's tags.
_INTEGER, _OCTET_STRING, _SEQUENCE = 0x02, 0x04, 0x30
# The object identifier rsaEncryption, and what precedes a SHA-256 digest in a signature (RFC 8017, A.1 and 9.2).
_RSA_ENCRYPTION = bytes.fromhex("06092a864886f70d010101")
_SHA256_PREFIX = bytes.fromhex("3031300d060960864801650304020105000420")
# RS256 takes no smaller key (RFC 7518, 3.3).
_MIN_BITS = 2048
# How a PEM starts once it is base64 itself, as terraform-aws-github-runner stores it.
_ENCODED_PEM = "LS0tLS1CRUdJTi"
_DAMAGED = "a key that is cut short or damaged"
_NOT_RSA = "a key that is not RSA"


class UnusableKeyError(Exception):
    """Says what the text is instead, as a noun phrase, and never quotes it."""


@dataclass(frozen=True)
class PrivateKey:
    modulus: int = field(repr=False)
    public_exponent: int = field(repr=False)
    private_exponent: int = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "PrivateKey":
        """Takes PKCS#1, which GitHub gives, and PKCS#8, whatever has become of their line breaks."""
        try:
            key = cls(*_numbers(_der(text)))
        except (ValueError, IndexError):
            raise UnusableKeyError(_DAMAGED) from None
        if key.modulus.bit_length() < _MIN_BITS:
            raise UnusableKeyError(f"a key of fewer than {_MIN_BITS} bits")
        if pow(pow(2, key.private_exponent, key.modulus), key.public_exponent, key.modulus) != 2:
            raise UnusableKeyError(_DAMAGED)
        return key

    def sign(self, message: bytes) -> bytes:
        """RSASSA-PKCS1-v1_5 with SHA-256."""
        size = (self.modulus.bit_length() + 7) // 8
        digest = _SHA256_PREFIX + hashlib.sha256(message).digest()
        padded = b"\x00\x01" + b"\xff" * (size - len(digest) - 3) + b"\x00" + digest
        return pow(int.from_bytes(padded), self.private_exponent, self.modulus).to_bytes(size)


def _der(text: str) -> bytes:
    # JSON and .env files escape the line breaks, and consoles and shells drop them or make spaces of them.
    packed = re.sub(r"""\\+[rn]|[\\\s"'\ufeff]""", "", text)
    if packed.startswith(_ENCODED_PEM):
        return _der(base64.b64decode(packed).decode())
    if block := re.search(r"-----BEGIN([A-Z0-9]*)-----(.*?)(?:-----END|$)", packed):
        label, body = block.groups()
        if "ENCRYPTED" in label or body.startswith("Proc-Type"):
            raise UnusableKeyError("a key that needs a passphrase")
        if label.endswith(("PUBLICKEY", "CERTIFICATE")):
            raise UnusableKeyError("a public key or a certificate")
        if label not in ("RSAPRIVATEKEY", "PRIVATEKEY"):
            raise UnusableKeyError("an OpenSSH key" if label.startswith("OPENSSH") else _NOT_RSA)
        return base64.b64decode(body, validate=True)
    if packed.startswith("MII"):
        return base64.b64decode(packed, validate=True)
    if packed.startswith("-----"):
        raise UnusableKeyError(_DAMAGED)
    if packed.lower().endswith(".pem"):
        raise UnusableKeyError("a file's name, not its content")
    if re.match(r"gh[pousr]_|github_pat_", packed):
        raise UnusableKeyError("a token, not a key")
    is_client_secret = re.fullmatch(r"[0-9a-f]{40}", packed)
    raise UnusableKeyError("a client secret, not a key" if is_client_secret else "no private key")


def _numbers(der: bytes) -> list[int]:
    """The modulus and the two exponents."""
    ((tag, content),) = _elements(der)
    fields = _elements(content)
    tags = [tag, *(tag for tag, _ in fields)]
    if tags[:4] == [_SEQUENCE, _INTEGER, _SEQUENCE, _OCTET_STRING]:
        # PKCS#8 names the algorithm, and wraps that algorithm's own form.
        if not fields[1][1].startswith(_RSA_ENCRYPTION):
            raise UnusableKeyError(_NOT_RSA)
        return _numbers(fields[2][1])
    if tags[:10] != [_SEQUENCE, *[_INTEGER] * 9]:
        raise UnusableKeyError(_DAMAGED)
    return [int.from_bytes(value) for _, value in fields[1:4]]


def _elements(data: bytes) -> list[tuple[int, bytes]]:
    """Splits DER into tags and contents."""
    found = []
    while data:
        tag, size, data = data[0], data[1], data[2:]
        if size >= 0x80:
            size, data = int.from_bytes(data[: size - 0x80]), data[size - 0x80 :]
        if size > len(data):
            raise UnusableKeyError(_DAMAGED)
        found.append((tag, data[:size]))
        data = data[size:]
    return found
