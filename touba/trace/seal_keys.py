"""The Ed25519 keys that sign and check seals."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.trace.reading import open_regular

try:
    import jwt  # noqa: F401  Imported here so that a missing extra is one error, in one place.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519
except ImportError:
    raise ToubaError(
        "SealExtraMissing",
        "seals need the cryptography and PyJWT libraries",
        help='Run `pip install "touba[seal]"`.',
    ) from None

PrivateKey = ed25519.Ed25519PrivateKey
PublicKey = ed25519.Ed25519PublicKey

_MAX_KEY_BYTES = 16_384


def generate(path: Path) -> Path:
    """Write a new private key and its public key, and give the public key's path."""
    public_path = Path(f"{path}.pub")
    for taken in filter(os.path.lexists, (path, public_path)):
        help = "Choose another name. Seals that were made with a lost key cannot be continued."
        raise ToubaError("SealKeyExists", f"{taken} already exists", help=help)
    key, pem = PrivateKey.generate(), serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for target, text, mode in ((path, private, 0o600), (public_path, public, 0o644)):
            with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(text)
    except OSError as error:
        raise ToubaError("OutputWriteFailed", f"cannot write {path}: {error.strerror}") from None
    return public_path


def read_private(path: Path) -> PrivateKey:
    text, mode = _read(path)
    help = "Give the file that `touba seal keygen FILE` wrote, and not FILE.pub."
    key = _parse(lambda: serialization.load_pem_private_key(text, None))
    if not isinstance(key, PrivateKey):
        message = f"{path} is not an unencrypted Ed25519 private key in PEM form"
        raise ToubaError("SealKeyInvalid", message, help=help)
    if mode & (stat.S_IRWXG | stat.S_IRWXO):
        message = f"{path} is open to other users (mode {stat.S_IMODE(mode):o})"
        help = "Whoever can read the key can forge seals. Run `chmod 600` on it."
        raise ToubaError("SealKeyExposed", message, help=help)
    return key


def read_public(path: Path) -> PublicKey:
    text, _ = _read(path)
    key = _parse(lambda: serialization.load_pem_public_key(text))
    if not isinstance(key, PublicKey):
        help = "Give the FILE.pub that `touba seal keygen FILE` wrote."
        message = f"{path} is not an Ed25519 public key in PEM form"
        raise ToubaError("SealKeyInvalid", message, help=help)
    return key


def _parse(load: Callable[[], object]) -> object:
    try:
        return load()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None


def _read(path: Path) -> tuple[bytes, int]:
    """A file's text and mode."""
    try:
        with open_regular(path) as file:
            return file.read(_MAX_KEY_BYTES), os.fstat(file.fileno()).st_mode
    except OSError as error:
        message = f"cannot read the key {path}: {error.strerror}"
        help = "Check the path, or make a key with `touba seal keygen FILE`."
        raise ToubaError("SealKeyUnreadable", message, help=help) from None
