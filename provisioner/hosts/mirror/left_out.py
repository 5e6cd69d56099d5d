"""The files that a copy leaves out: those that probably hold a secret, and those that Windows cannot name."""

import re
from collections.abc import Iterable
from pathlib import Path

_WORDS = r"token|secrets?|credentials?|creds|passwords?|passwd|(api|access|private|secret)[-_]?keys?"
# Not source code: a parser's token.h is no secret.
_DATA = r"txt|json|ya?ml|toml|ini|cfg|conf|csv|xml|properties|local|bak"
_NAME = re.compile(
    rf"""(.*/)?(
        \.env([-._][^/]*)? | \.envrc | [^/]*\.env
      | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|ovpn|tfvars|tfvars\.json|tfstate|tfstate\.backup)
      | id_(rsa|dsa|ecdsa|ed25519)([-_][^/.]*)? | [^/]*_(rsa|ecdsa|ed25519)
      | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|dockercfg|s3cfg|boto) | kubeconfig | kaggle\.json
      | ([^/]*[-._])?({_WORDS})(\.({_DATA}))? | (client_secret|service[-_]?account)[^/]*\.json
      | \.(ssh|aws|gnupg|kube|azure|secrets)/.* | \.docker/config\.json | secrets/[^/.]*(\.({_DATA}))?
    )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_TEMPLATE = re.compile(r"[-._](example|sample|template|dist)(\.\w+)?$", re.IGNORECASE)
_CONTENT = re.compile(
    rb"""-----BEGIN\ [A-Z ]*PRIVATE\ KEY(\ BLOCK)?-----(\s|\\n)+(Proc-Type|Version|Comment|[A-Za-z0-9+/]{40})
      | \b(gh[pousr]_[A-Za-z0-9]{36} | github_pat_\w{60} | glpat-[\w-]{20} | hf_[A-Za-z]{34}\b | pypi-AgE[\w-]{50})
      | (aws_secret_access_key|AWS_SECRET_ACCESS_KEY|SecretAccessKey)["']?\s*[=:]\s*["']?[A-Za-z0-9+/]{40}
    """,
    re.VERBOSE,
)
_LARGEST = 64 * 1024
_FORBIDDEN = re.compile(
    r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]|[. ](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|/|$)',
    re.IGNORECASE,
)


def looks_secret(root: Path, name: str) -> bool:
    path = root / name
    # Only the name of a link's target is copied.
    if path.is_symlink():
        return False
    if _NAME.fullmatch(name) and not _TEMPLATE.search(name):
        return True
    return path.stat().st_size <= _LARGEST and bool(_CONTENT.search(path.read_bytes()))


def fit_for_windows(names: Iterable[str]) -> list[str]:
    """Of those that differ only in case, the first stays."""
    fit: dict[str, str] = {}
    for name in names:
        if not _FORBIDDEN.search(name):
            fit.setdefault(name.lower(), name)
    return list(fit.values())
