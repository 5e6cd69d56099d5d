"""Recognises a secret that was pasted into a spec, so that it is refused and no message shows it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

_TOKEN = r"\b(?:gh[pousr]_|bk(?:ct|ua|ar)_(?=\S*\d)|github_pat_(?![a-z]+[_-]))[\w.-]{16,}"
_KEY_START = r"-----BEGIN [A-Z ]*PRIVATE KEY-----"
# An RSA key's text starts so, in PKCS#1 and in PKCS#8. The second is how a PEM starts if it is encoded once more.
_BARE_KEY = r"\b(?:MII|LS0tLS1CRUdJTi)[A-Za-z0-9+/=]{40,}"
_KEY_LINES = r"(?:(?:\s|\\+[rn])*+[A-Za-z0-9+/=]++(?![\w-]*:))*+"
_SECRET = re.compile(rf"{_TOKEN}|(?:{_KEY_START}|{_BARE_KEY}){_KEY_LINES}")

# The patterns below are compiled on first use, which a spec with no env and no problem never comes to.
_SECRET_WORD = (
    r"(?i:password|passwd|passphrase|sshpass|(?<!pad[_-]|[be]os[_-]|unk[_-])token|secret"
    r"|_(?:pass|pwd?|pat|creds|credentials?)|(?:api|access|private|secret|account|licen[cs]e|signing)[_-]?key)"
)
# A name that says so, perhaps before the stage that the secret is for.
_SECRET_NAME = rf"(?i:{_SECRET_WORD}|^pass|__auth)(?i:[_-](?:prod|production|staging|dev|test|ci|ro|rw|\d))?$"
# One that only hints at it, and so needs a value that looks random.
_HINTING_NAME = r"(?i:(?<![a-z])(token|secret|password|passwd|auth|key)(?![a-z]))"
_PUBLIC_NAME = r"(?i)(?<![a-z])(s?c?cache|public|pub|gpg|kms)(?![a-z])|[_-](id|name|file|path|sha\d*|hash)$"
_RANDOM = (
    r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{20})[\w+/=-]{32,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_PASSWORD = r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\S{8,}"
# In each, the one group is the secret.
_BY_FORM = (
    # The tokens of AWS, Hugging Face, GitLab, Slack, PyPI, npm, NGC, Docker Hub, Google and OpenAI, and a JWT.
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|(?:hf|npm)_[A-Za-z0-9]{30,}|(?:glpat|xox[abprs])-[\w-]{20,}"
    r"|(?:pypi-AgE|nvapi-|dckr_pat_|AIza|sk-(?=[\w-]{0,60}[A-Za-z0-9]{20}))[\w-]{27,}"
    r"|(?<!-)eyJ[\w-]{8,}+\.eyJ[\w.-]{8,})",
    # A URL's password, which people leave unescaped; and a token in the place of its user, which is no word.
    r"://[^\s/:@\[]*+:(?!\d{1,5}[/?#,;])((?:(?!://)\S)+)@(?!sha256:)",
    r"(?i:https?)://(\w{24,}+|(?=[^\s/:@]{0,60}\d[A-Za-z]++\d)[^\s/:@]{8,}+)(?::[^\s/@]*+)?@",
    # The same with no scheme, as a proxy is often given.
    r"(?<![^\s=,'\"])(?!mailto:)[\w.%-]++:([^\s/:@]++)@(?!sha256:)(?:[a-z][\w-]*+[.:]\w|\d+\.\d+\.\d+\.\d)",
    # A conda server's token, and a chat's webhook.
    r"(?:https?://\S{1,200}?|anaconda\.org)/t/(?=[\w-]{16})(?=[\w-]{0,60}(?:\d[a-z]++\d|[A-Z]))([\w/-]++)",
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]++)",
    r"(?i:[?&;](?:sig|signature|key|pwd|auth|x-amz-signature|x-goog-signature))=([^\s&;'\"]++)",
    r"(?i:\bbearer|authorization: ?(?:basic|token)) ++([\w.~+/=-]{8,}+)",
    # Docker's config.json.
    r"\"auth\\?\": ?\\?\"([\w+/=]{8,}+)",
)
# In each, the groups are a name and its value.
_BY_NAME = (
    # The rule's own name is followed by a reason.
    rf"(?<!env-)({_SECRET_WORD})(?:=|['\"]\s?[:=]|: )\s?['\"]?([^\s&;'\"]++)",
    rf"(?<![\w-])--(?!no-)[\w-]{{0,30}}({_SECRET_WORD}) ++(?!-)(\S++)",
)
# An entry as it was typed, whatever YAML makes of it: its value runs to the next key, a closing brace or a comment.
_ENTRY_START = r"(?<![^\s{\[,'\"])(?!env-secret)([\w.-]++)['\"]? ?[:=]\s*+(?!\{[\w.-]+:)"
_ENTRY_VALUE = r"(?:'[^']*+'|\"[^\"]*+\")?+.*?(?=,\s*+[\w.-]++: |\}(?![^\s,}\]])|\s#|$)"
# What stands in a secret's place and is none: a flag, a count, a variable, a file or a name in AWS.
_STAND_IN = (
    r"(?i:true|false|yes|no|on|off|none|null|)|\d{1,3}|\$[A-Z_][A-Z0-9_]*|\$[{(].*|%\w+%|<.*>|\*+"
    r"|(?!\S{40}$)(?:[~.]?/|[A-Za-z]:[\\/])[\w ./\\-]*|(?:arn|ssm):\S+"
)
# What says where a secret is: a file's name, a name in a store of secrets, or Docker's --secret.
_REFERENCE = (
    r"[\w./*-]+\.(?:json|ya?ml|toml|ini|conf|txt|pem|key|p12|py)"
    r"|[a-z][a-z_.-]*+\d{0,4}(?:/[a-z][a-z_.-]*+\d{0,4})++|(?:id|type)=\S+"
)


def holds_secret(text: str) -> bool:
    """Whether it has a CI system's token or a private key."""
    return _SECRET.search(text) is not None


def holds_credential(text: str) -> bool:
    """Whether it has any secret that its form gives away."""
    return holds_secret(text) or any(_secrets_within(text))


def is_secret_variable(name: str, value: str) -> bool:
    return _is_secret_by_name(name.strip(), value.strip()) or holds_credential(value)


def _is_secret_by_name(name: str, value: str) -> bool:
    is_password = re.search(r"(?i)pass|pw", name)
    is_count = not is_password and re.fullmatch(r"\d{1,7}", value)
    if is_count or _is_stand_in(value) or re.fullmatch(_REFERENCE, value):
        return False
    if re.search(_SECRET_NAME, name):
        return True
    if not re.search(_HINTING_NAME, name) or re.search(_PUBLIC_NAME, name):
        return False
    return bool(re.fullmatch(_RANDOM, value) or (is_password and re.fullmatch(_PASSWORD, value)))


def _is_stand_in(value: str) -> bool:
    return re.fullmatch(_STAND_IN, value) is not None


def _secrets_within(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _BY_FORM:
        yield from (found.span(1) for found in re.finditer(pattern, text) if not _is_stand_in(found[1]))
    for pattern in _BY_NAME:
        yield from (
            found.span(2) for found in re.finditer(pattern, text) if _is_secret_by_name(*found.groups())
        )


# A line can have thousands of problems.
@lru_cache(maxsize=1)
def typed_secrets(line: str) -> tuple[tuple[int, int], ...]:
    """Where a line gives a secret's name a value, also one that YAML takes for a tag, an alias or two entries."""
    spans = [(0, 0)]
    for entry in re.finditer(_ENTRY_START, line):
        if entry.start() >= spans[-1][1] and re.search(f"{_SECRET_NAME}|{_HINTING_NAME}", entry[1]):
            value = re.compile(_ENTRY_VALUE).match(line, entry.end())
            if value and _is_secret_by_name(entry[1], value[0].strip("'\" ")):
                spans.append(value.span())
    return tuple(spans[1:])


def starred(text: str) -> str:
    """A `*` for each character, so that lines and columns stay where they are."""
    return re.sub(r"\S", "*", text)


def without_keys(text: str) -> str:
    """A whole file, with its CI tokens and private keys starred. A key spans lines."""
    return _SECRET.sub(lambda found: starred(found[0]), text)


@lru_cache(maxsize=8)
def masked(text: str, known: tuple[tuple[int, int], ...] = ()) -> str:
    """A line or a message, with the `known` spans and all that looks like a secret starred."""
    characters = list(without_keys(text))
    for start, end in (*known, *_secrets_within(text)):
        characters[start:end] = starred(text[start:end])
    return "".join(characters)


def masked_message(message: str, line: str, secrets: Iterable[str]) -> str:
    """A message about a `line` of a file that has these `secrets`.

    A password may be a common word. Such a one is hidden only where the message quotes it from that line.
    """
    typed = [line[start:end].strip("'\" ") for start, end in typed_secrets(line)]
    # YAML cuts a value at a comma or a symbol, decodes a tag as a URL, and a message may quote any piece.
    pieces = [
        piece for each in typed for piece in (unquote(each), *each.split(","), *re.findall(r"[\w-]+", each))
    ]
    for secret in sorted({*secrets, *typed, *pieces}, key=lambda each: (-len(each), each)):
        if not secret or secret not in message:
            continue
        if len(secret) >= 8 and not re.fullmatch(r"[a-z_-]+", secret):
            message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "***", message)
        elif secret in line:
            quoted = rf"(?:(?<=['\",=!&*])|(?<=[:,] )|(?<=\w:)|(?<=\w )(?=\S+', )){re.escape(secret)}(?=['\",}}]|$)"
            message = re.sub(quoted, "***", message)
    return masked(message)
