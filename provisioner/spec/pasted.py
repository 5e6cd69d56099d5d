"""Recognises a secret that was pasted into a spec, so that it is refused and no message shows it."""

import re
from collections.abc import Iterator

_TOKEN = r"\b(?:gh[pousr]_|github_pat_)[\w.-]{16,}"
_KEY_START = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
# An RSA key's text starts so, in PKCS#1 and in PKCS#8. The second is how a PEM starts if it is encoded once more.
_BARE_KEY = r"\b(?:MII|LS0tLS1CRUdJTi)[A-Za-z0-9+/=]{40,}"
_KEY_LINES = r"(?:(?:\s|\\+[rn])*+[A-Za-z0-9+/=]++(?![\w-]*:))*+"
_SECRET = re.compile(rf"{_TOKEN}|(?:{_KEY_START}|{_BARE_KEY}){_KEY_LINES}")

# The patterns below are compiled on first use, which a spec with no env and no problem never comes to.
_SECRET_WORD = (
    r"(?i:password|passwd|passphrase|token|secret|_(?:pass|pwd|pat|credentials?)"
    r"|(?:api|access|private|secret|account|licen[cs]e|signing)[_-]?key)"
)
# In each, the one group is the secret.
_WITHIN_TEXT = (
    # The tokens of AWS, Hugging Face, GitLab, Slack, PyPI, npm, NGC, Docker Hub, Google and OpenAI, and a JWT.
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:hf|npm)_[A-Za-z0-9]{30,}|(?:glpat|xox[abprs])-[\w-]{20,}"
    r"|(?:pypi-AgE|nvapi-|dckr_pat_|AIza|sk-)[\w-]{27,}|(?<!-)eyJ[\w-]{8,}+\.eyJ[\w.-]{8,})",
    # A URL's password, which people leave unescaped; and a token in the place of its user.
    r"://[^\s/:@\[]*+:(?!\d{1,5}[/?#,;])((?:(?!://)\S)+)@(?!sha256:)",
    r"(?i:https?)://([^\s/:@]{20,}+|(?=[^\s/:@]*\d)[^\s/:@]{8,}+)(?::[^\s/@]*+)?@",
    # The same with no scheme, as a proxy is often given.
    r"(?<![^\s=,'\"])(?!mailto:)[\w.%-]++:([^\s/:@]++)@(?!sha256:)(?:[a-z][\w-]*+[.:]\w|\d+\.\d+\.\d+\.\d)",
    r"(?:/t/(?=[\w-]{16})|hooks\.slack\.com/services/)([\w/-]++)",
    r"(?i:[?&;](?:sig|signature|key|pwd|auth|x-amz-signature|x-goog-signature))=([^\s&;'\"]++)",
    # The rule's own name is followed by a reason.
    rf"(?<!env-){_SECRET_WORD}(?:=|['\"]\s?[:=]|: )\s?['\"]?([^\s&;'\"]++)",
    rf"(?<![\w-])--[\w-]{{0,30}}{_SECRET_WORD} ++(?!-)(\S++)",
    r"(?i:\bbearer|authorization: ?(?:basic|token)) ++([\w.~+/=-]{8,}+)",
)
# What stands in a secret's place and is none: a flag, a count, a variable, a file or a name in AWS.
_STAND_IN = (
    r"(?i:true|false|yes|no|on|off|none|null|)|\d{1,3}|\$[A-Z_][A-Z0-9_]*|\$[{(].*|%\w+%|<.*>|\*+"
    r"|(?!\S{40}$)(?:[~.]?/|[A-Za-z]:[\\/])[\w ./\\-]*|(?:arn|ssm):\S+"
)


def holds_secret(text: str) -> bool:
    """Whether it has a GitHub token or a private key."""
    return _SECRET.search(text) is not None


def holds_credential(text: str) -> bool:
    """Whether it has any secret that its form gives away."""
    return holds_secret(text) or any(_secrets_within(text))


def is_secret_variable(name: str, value: str) -> bool:
    is_named_so = re.search(rf"{_SECRET_WORD}$", name.strip()) and not _is_stand_in(value.strip())
    return bool(is_named_so or holds_credential(value))


def _is_stand_in(value: str) -> bool:
    return re.fullmatch(_STAND_IN, value) is not None


def _secrets_within(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _WITHIN_TEXT:
        yield from (found.span(1) for found in re.finditer(pattern, text) if not _is_stand_in(found[1]))


def starred(text: str) -> str:
    """A `*` for each character, so that lines and columns stay where they are."""
    return re.sub(r"\S", "*", text)


def without_keys(text: str) -> str:
    """A whole file, with its GitHub tokens and private keys starred. A key spans lines."""
    return _SECRET.sub(lambda found: starred(found[0]), text)


def masked(text: str) -> str:
    """A line or a message, with all that looks like a secret starred."""
    characters = list(without_keys(text))
    for start, end in _secrets_within(text):
        characters[start:end] = starred(text[start:end])
    return "".join(characters)
