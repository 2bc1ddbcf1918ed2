"""Recognising secrets: by the shape of a text, by the name of a key, or by a known value."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

# No entropy rule, which would flag every digest. Each pattern is bounded, or starts at a
# delimiter that its own run cannot cross, so a search takes linear time.
_PATTERNS = (
    r"://[^\s/:@]*+:[^\s/@]++@",
    r"(?i:\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|valkey|amqps?|mssql|sqlserver|oracle"
    r"|clickhouse|cassandra|cockroachdb|neo4j|snowflake)(?:\+\w{1,20})?://)",
    r"(?i:\bjdbc:[a-z0-9]{2,20}:)",
    r"(?i:(?:\bdbname|\binitial catalog|; ?(?:database|user id|uid)) ?= ?\S)",
    r"(?i:(?:password|passwd|\bpwd|secret|\btoken|(?:access|auth|api)[_-]?token"
    r"|(?:api|access|account|secret|private)[_-]?key) ?= ?\S)",
    r"""(?i:(?:password|passwd|secret|token|api[_-]?key)["'] ?: ?["'][^"'])""",
    r"(?i:[?&](?:sig|signature|x-amz-signature|x-goog-signature)=\S)",
    r"@(?:tcp|unix)\(",
    r"(?i:\bbearer [\w.~+/-]{16})",
    r"(?i:\bauthorization: ?basic \S)",
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.",
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY",
    r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|github_pat_|glpat-|xox[abeprs]-|ya29\.|whsec_)[\w-]{16}",
    r"\b(?:gh[opsur]|hf|npm)_[A-Za-z0-9]{30}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\bAIza[\w-]{30}",
)
_SECRET_KEY_ENDINGS = (
    "token",
    "secret",
    "password",
    "passwd",
    "credentials",
    "apikey",
    "privatekey",
    "dsn",
    "connectionstring",
)


@cache
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(_PATTERNS), re.ASCII)


def looks_secret(text: str) -> bool:
    """Whether a text holds what looks like a credential or a database connection string."""
    return _pattern().search(text) is not None


def may_be_part_of_a_secret(name: str) -> bool:
    """Whether a message should leave a name out. Part of a credential may show only `=` or `@`."""
    return looks_secret(name) or "=" in name or "@" in name


def names_a_secret(key: str) -> bool:
    return "".join(filter(str.isalnum, key)).lower().endswith(_SECRET_KEY_ENDINGS)


def texts_in(value: Any) -> Iterator[str]:
    """Every string and key of a JSON value, also where Python code gave a subclass or a tuple."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += item
            pending += item.values()
        elif isinstance(item, (list, tuple)):
            pending += item


def holds_any(value: Any, secrets: Sequence[str]) -> bool:
    return bool(secrets) and any(secret in text for text in texts_in(value) for secret in secrets)
