"""Taking passwords and tokens out of the URLs and variables in another tool's file."""

import re

_URL = re.compile(r"(https?://)(?:([^/\s]*)@)?([^/\s]*)(\S*)", re.I)
_REFERENCE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))", re.A)
_IN_PATH = re.compile(
    r"(/t/)([^/]+(?=/)|[\w-]+(?=$|::))|([?&]\w*(?:token|password|secret|key)=)([^&#]+)", re.I
)
# A word of a name. It may have a lead, as in PGPASSWORD and SSHPASS.
_SECRET_WORD = re.compile(
    r"\w*(PASSW(OR)?D|PASSPHRASE|PASSCODE|SECRET|TOKEN|CREDENTIAL|APIKEY|WEBHOOK)S?"
    r"|\w*(?<!BY)(?<!COM)(?<!SUR)PASS|\w*(PWD?|KEY|AUTH)|PSW|PSWD|PAT|PSK|JWT|CREDS|COOKIE|BEARER"
)
# As a name's last word, it says that the variable only tells where a secret is.
_PLACE_WORD = re.compile(r"\w*(FILE|PATH|DIR|SOCK)|CREDENTIALS")
_SETTING = re.compile(r"\d{1,5}|true|false|yes|no|on|off", re.I)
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


def names_secret(name: str, value: str) -> bool:
    """Whether a variable's name says that it holds a password, a token or a key."""
    words = re.findall(r"[A-Z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper()) or [""]
    if _PLACE_WORD.fullmatch(words[-1]) and value.startswith(("/", "~", "$", ".")):
        return False
    # TOKEN_LIMIT=512 and MAX_TOKENS=512 are settings, and a password may be any text.
    if _SETTING.fullmatch(value):
        words = [] if words[-1].endswith("TOKENS") else words[-1:]
    return any(map(_SECRET_WORD.fullmatch, words))


def holds_secret(value: str) -> bool:
    """Whether a value shows a secret that `with_placeholders` would leave in it."""
    return bool(_SECRET_VALUE.search(with_placeholders(value)[0]))


def with_placeholders(text: str) -> tuple[str, list[str]]:
    """`text` with ${VAR} for each $VAR and each literal secret, and the names that are new."""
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
