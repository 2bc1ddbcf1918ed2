"""Encryption of all that Temporal stores for a run: payloads, memos and the text of failures."""

import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
)

from touba.diagnostics import ToubaError

ENCODING = b"binary/touba-encrypted-v1"
MIN_KEY_CHARACTERS = 32
_SALT_BYTES = 16
_NONCE_BYTES = 12


class Encryption(PayloadCodec):
    """AES-256-GCM. Each payload has a key of its own, so no volume of them wears the secret out."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="surrogateescape")
        self.key_id = self._derive(b"key id", None)[:6].hex()

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(payload) for payload in payloads]

    def _seal(self, payload: Payload) -> Payload:
        salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
        sealed = self._cipher(salt).encrypt(nonce, payload.SerializeToString(), None)
        metadata = {"encoding": ENCODING, "encryption-key-id": self.key_id.encode()}
        return Payload(metadata=metadata, data=salt + nonce + sealed)

    def _open(self, payload: Payload) -> Payload:
        """A payload in clear is refused too, so a client without the key can start nothing."""
        salt, rest = payload.data[:_SALT_BYTES], payload.data[_SALT_BYTES:]
        try:
            opened = self._cipher(salt).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise key_mismatch("the run was not stored with this codec key") from None
        return Payload.FromString(opened)

    def _cipher(self, salt: bytes) -> AESGCM:
        return AESGCM(self._derive(b"payload", salt))

    def _derive(self, purpose: bytes, salt: bytes | None) -> bytes:
        return HKDF(SHA256(), 32, salt, ENCODING + b" " + purpose).derive(self._secret)


class _NoEncryption(PayloadCodec):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        if any(payload.metadata.get("encoding") == ENCODING for payload in payloads):
            raise key_mismatch("the run is encrypted, and no codec key was given")
        return list(payloads)


def data_converter(encryption: Encryption | None) -> DataConverter:
    if encryption is None:
        return DataConverter(payload_codec=_NoEncryption())
    return DataConverter(
        payload_codec=encryption,
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )


def key_mismatch(message: str) -> ToubaError:
    help = "Give the workers and every command the same --codec-key-handle and key."
    return ToubaError("TemporalKeyMismatch", message, help=help)
