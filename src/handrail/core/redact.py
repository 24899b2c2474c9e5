"""Keep credentials out of whatever is stored or shown.

This runs on every journalled step, so each rule has a few words that must occur before its
pattern is tried. Each pattern starts at a fixed word and either takes what it reads or reads a
bounded stretch, which keeps the time linear. Line breaks survive, so a diff keeps its numbering.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache

MASK = "[redacted]"

# A token also starts after an escaped line break, a colour code or a percent-encoded character.
_EDGE = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[0-9\[]m)|(?<=%[0-9A-F]{2}))"
_TOKENS = {
    "sk- pk-lf- xai- pplx- nvapi- tvly- csk-": r"[\w-]{16,}+",
    "sk_live_ sk_test_ rk_live_ rk_test_ whsec_ gsk_ hf_ r8_ npm_": r"[A-Za-z0-9]{16,}+",
    "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ dop_v1_ lin_api_ lsv2_ sntrys_ shpat_ sbp_": r"\w{16,}+",
    "glpat- glrt- gldt- GOCSPX- dckr_pat_ pypi-Ag ya29. hvs. ATATT": r"[\w.=-]{16,}+",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp- AGE-SECRET-KEY-": r"[\w-]{10,}+",
    "AKIA ASIA": r"[A-Z0-9]{16}\b",
    "AIza": r"[\w-]{30,}+",
    "SG.": r"[\w-]{22}\.[\w-]{43}",
}
_VALUE = r"""(?P<quote>\\?["'`])?(?P<secret>(?(quote)(?>(?!(?P=quote))(?:\\.|[^\n]))++|BARE))"""
_ASSIGNED = _VALUE.replace("BARE", r"""[^\s"'`,;&(){}\[\]<>\\=:][^\s"'`,;&(){}\[\]<>\\]*+""")
_ARGUMENT = _VALUE.replace("BARE", r"""[^\s"'`;&|<>\\-][^\s"'`;&|<>\\]*+""")
_NAME = (
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth|key)"
    r"(?:[_-](?:base|value|prod|production|staging|dev|test|live|\d{1,3}))?"
)
_PASSWORD = r"(?i)password|passwd|passphrase|[_.-](?:pass|pwd)$|secret"
_STRONG = r"(?i)(?:api|access|private|signing|encryption|master|license|account|auth)[_-]?key|token"
_NOT_A_SECRET = (
    r"(?i)\$[{(]|\$[a-z_]+$|[{<%),]|\[redacted|\*+$|\.\.\.|[~.]{0,2}/[a-z._-]+(?:/[a-z._-]*)*$"
    r"|(?:true|false|none|null|nil|undefined|yes|no|on|off|str|secretstr|string|bytes|int|bool|any|await|new"
    r"|required|optional|read|write|include|inherit|\d{1,3})$"
)
_CREDENTIAL_FILE = (
    r"(?is)\.env(?!.*(?:example|sample|template))(?:\..*)?|\.netrc|\.pgpass"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)|.*\.(?:pem|key)"
)


def _mask(found: re.Match[str]) -> str:
    """The match, without its `secret` group."""
    start, end = found.span("secret")
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def _token(found: re.Match[str]) -> str:
    is_words = re.fullmatch(r"[a-z]{1,12}(?>[-_.][a-z]{1,15})++\.?", found[0])
    return found[0] if is_words else MASK


def _literal(found: re.Match[str]) -> str:
    """A variable or a placeholder where a secret would go is worth reading."""
    return found[0] if re.match(_NOT_A_SECRET, found["secret"]) else _mask(found)


def _random(found: re.Match[str]) -> str:
    return _mask(found) if _looks_random(found["secret"]) else found[0]


def _looks_random(value: str) -> bool:
    return any(
        len(word) >= 20 or (len(word) >= 6 and not word.isalpha() and not word.isdigit())
        for word in re.findall(r"[A-Za-z0-9]+", value)
    )


def _private_key(found: re.Match[str]) -> str:
    """Code that only mentions the header stays readable: short words go only at the very end."""
    encoded = r"[A-Za-z0-9/][A-Za-z0-9+/=]{15,}+|(?<=\n)[A-Za-z0-9+/=]{4,15}+(?=\s{0,9}\Z)"
    return found["begin"] + re.sub(encoded, MASK, found["secret"])


def _assignment(found: re.Match[str]) -> str:
    """Tell `PASSWORD=hunter2` from `password = read()`, `key=len` and `unexpected token: else`."""
    before = found.string[max(found.start() - 40, 0) : found.start()]
    name = re.split(r"[^\w-]", before)[-1] + found["name"]
    value = found["secret"]
    is_variable = name.isupper() and found["sign"] == "="
    if re.search(_PASSWORD, name):
        secret = True
    elif re.search(_STRONG, name) or re.search(r"(?i)(?:auth|credentials?)$", name):
        secret = is_variable or _looks_random(value) or (len(value) >= 12 and " " not in value)
    else:
        secret = name.isupper() and "_KEY" in name and len(value) >= 12 and _looks_random(value)
    if found["quote"]:
        return _literal(found) if secret else _inside(found)
    is_code = not is_variable and (":param " in before or _is_code(name, found))
    return _literal(found) if secret and not is_code else found[0]


def _is_code(name: str, found: re.Match[str]) -> bool:
    """Whether an unquoted value is a call, a variable or part of a longer name."""
    value, after = found["secret"], found.string[found.end() : found.end() + 1]
    if after in ("(", "[", "<"):
        return True
    if not re.fullmatch(r"[A-Za-z_.:-]+", value):
        return False
    return (
        after in (",", ")")
        or "." in value.strip(".")
        or value.lower() == name.lower()
        or found["sign"] == ":"
        or (found["sign"] == " = " and "_" in value)
    )


def _inside(found: re.Match[str]) -> str:
    """A quoted value that is no secret itself may still hold one: `key: "password=x"`."""
    start = found.start("secret")
    return found.string[found.start() : start] + redact(found["secret"])


_Rule = tuple[tuple[str, ...], str, Callable[[re.Match[str]], str]]
_RULES: tuple[_Rule, ...] = (
    (
        ("private key",),
        r"(?P<begin>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)"
        r"""(?P<secret>(?>(?!-----END)[\w\s+/=\\:,.'"-])*+)""",
        _private_key,
    ),
    *(
        (
            tuple(prefixes.lower().split()),
            f"{_EDGE}(?:{'|'.join(map(re.escape, prefixes.split()))}){body}",
            _token,
        )
        for prefixes, body in _TOKENS.items()
    ),
    (("eyj",), rf"{_EDGE}(?P<secret>eyJ[\w-]{{8,400}}+\.[\w-]{{8,}}+(?>\.[\w-]*+)*+)", _mask),
    (("://",), r"://[^\s/:\"'<>]{0,200}+:(?P<secret>[^\s/\"'<>]{1,400})@", _literal),
    (("://",), r"://(?P<secret>[\w-]{16,400}+)@", _random),
    (
        ("hooks.slack.com", "discord", "telegram"),
        r"(?:hooks\.slack\.com/[a-z]{1,20}/|discord(?:app)?\.com/api/webhooks/|telegram\.org/bot)"
        r"(?P<secret>[\w/:-]{16,}+)",
        _mask,
    ),
    (
        ("key=", "token=", "sig=", "signature=", "auth="),
        r"(?i)[?&](?:[\w-]{0,30}token|key|sig|[\w-]{0,30}signature|auth)="
        r"(?P<secret>[\w%.~+/=-]{8,}+)",
        _literal,
    ),
    (
        ("authorization",),
        r"""(?i)authorization\\?["']?\]?[ \t]{0,9}[:=][ \t]{0,9}\\?["']?"""
        r"(?:(?:bearer|basic|token|digest|negotiate|apikey|key|bot)[ \t]{1,9}|(?=[\w-]{0,30}\d))"
        r"(?P<secret>[\w.~+/=-]{4,}+)",
        _mask,
    ),
    (("bearer ",), r"(?i)\bbearer (?P<secret>[\w.~+/=-]{12,}+)", _random),
    (("cookie:",), r"""(?i)\bcookie: ?[\w.-]{1,60}+=(?P<secret>[^\r\n"']++)""", _literal),
    (
        ("curl ",),
        r"""(?<=\s)(?:-u ?|--user[ =])["']?[\w.@+-]{1,99}+:(?P<secret>[^\s"']++)""",
        _literal,
    ),
    (
        ("--",),
        r"(?i)(?<![\w-])--(?:[a-z-]{0,30}(?:api-?_?key|(?:access|secret|private)-key|token|secret"
        rf"|password|passwd|passphrase))(?<!no-password)(?:=|[ \t]{{1,9}}){_ARGUMENT}",
        _literal,
    ),
    (
        ("password=", "secret="),
        r"""(?:PASSWORD|SECRET)=(?P<secret>[^\s"'`;&|\\=][^\s"'`;&|\\]*+)""",
        _literal,
    ),
    (
        ("pass", "pwd", "secret", "token", "credential", "auth", "key"),
        rf"""(?i)(?P<name>{_NAME})(?:\\?["']\]?)?(?P<sign>[ \t]{{0,20}}"""
        rf"(?:: ?(?:str|string) ?=|:=|=>|[:=])[ \t]{{0,20}}){_ASSIGNED}",
        _assignment,
    ),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def holds_credentials(path: str) -> bool:
    """Whether a file's name says that nothing in it may be shown."""
    return bool(_compiled(_CREDENTIAL_FILE).fullmatch(path.rpartition("/")[2]))


def secrets_in(environment: Mapping[str, str]) -> list[str]:
    """The values of variables that are named like credentials, whatever their shape."""
    return [
        value
        for name, value in environment.items()
        if re.search(r"(?i)key|token|secret|passw|credential", name)
        and len(value) >= 12
        and not value.startswith("/")
    ]


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Replace the `known` secrets and anything shaped like one. The text around them stays."""
    for secret in known:
        text = text.replace(secret, MASK + "\n" * secret.count("\n"))
    occurs = text.lower().__contains__
    for words, pattern, replacement in _RULES:
        if any(map(occurs, words)):
            text = _compiled(pattern).sub(replacement, text)
    return text
