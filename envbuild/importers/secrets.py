"""Taking passwords and tokens out of the URLs and variables in another tool's file."""

import re

from envbuild.util.credentials import names_secret

_URL = re.compile(r"(https?://)(?:([^/\s]*)@)?([^/\s]*)(\S*)", re.I)
_REFERENCE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.A)
_IN_PATH = re.compile(
    r"(/t/)([^/]+(?=/)|[\w-]+(?=$|::))|([?&]\w*(?:token|password|secret|key)=)([^&#]+)", re.I
)
# As a name's last word, it says that the variable only tells where a secret is.
_PLACE_WORD = re.compile(r"(FILE|PATH|DIR|SOCK|(?<![A-Z])CREDENTIALS)[^A-Z]*$", re.I)
_SECRET_VALUE = re.compile(
    r"""(?i:(passw(or)?d|pwd|secret|token|(api|account|access)[_-]?key)["']?\s*[=:]\s*["']?)[^\s$"']
      | (?i:--[\w-]*(password|token|secret|api-key)\s+|\bbearer\s+|authorization:\s*basic\s+)[^\s$-]
      | (?<![\w+.-])(?!(?i:(\w+\+)?https?):)[\w+.-]+://[^/\s:]*:(?!\$\{?\w+\}?@)\S+@
      | PRIVATE\ KEY-----
      | \b(gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|pypi-AgE|AKIA|eyJ)
        (?=[\w-]*[A-Z])[\w-]{16}
    """,
    re.X,
)


def holds_secret(name: str, value: str) -> bool:
    """Return whether a variable's name or value shows a secret that is not in a URL."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    is_place = _PLACE_WORD.search(name) and value.startswith(("/", "~", "$", "."))
    if names_secret(name, value) and not is_place:
        return True
    return bool(_SECRET_VALUE.search(with_placeholders(value)[0]))


def with_placeholders(text: str) -> tuple[str, list[str]]:
    """Return `text` with ${VAR} for each $VAR and each literal secret, and the new names."""
    invented: list[str] = []

    def clean(url: re.Match[str]) -> str:
        scheme, credentials, host, path = url.groups()

        def hidden(secret: str, kind: str) -> str:
            if _REFERENCE.fullmatch(secret):
                return secret
            site = re.sub(r"[^A-Z0-9]+", "_", host.upper()).strip("_")
            invented.append(f"{site}_{kind}" if site[:1].isalpha() else f"HOST_{site}_{kind}")
            return f"${{{invented[-1]}}}"

        if credentials:
            user, colon, password = credentials.partition(":")
            # Some hosts take a token as the user, with an empty or a fixed password.
            if password in ("", "x-oauth-basic"):
                scheme += f"{hidden(user, 'TOKEN')}@"
            else:
                scheme += f"{user}{colon}{hidden(password, 'PASSWORD')}@"
        path = _IN_PATH.sub(lambda m: (m[1] or m[3]) + hidden(m[2] or m[4], "TOKEN"), path)
        return _REFERENCE.sub(lambda m: f"${{{m[1] or m[2]}}}", scheme + host + path)

    text = re.sub(r"(^|[\s=])\$([A-Za-z_]\w*)(?=$|[/\s])", r"\1${\2}", text)
    return _URL.sub(clean, text), invented
