"""Mutual TLS, ended by a proxy in front of the development server."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from attrs import evolve
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.runs.temporal.cluster import code_of
from tests.runs.temporal.programs import READ_THEN_WRITE, desk

pytestmark = pytest.mark.services


def self_signed(project):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=temporal.test"), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("temporal.test")]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return project.write("cert.pem", certificate.public_bytes(pem)), project.write(
        "key.pem", private
    )


async def pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


def test_a_run_over_mutual_tls(project, local, address, monkeypatch):
    desk(project, READ_THEN_WRITE)
    certificate, key = self_signed(project)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def forward(reader, writer):
        from_server, to_server = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer))

    async def scenario():
        proxy = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
        port = proxy.sockets[0].getsockname()[1]
        local.settings = evolve(local.settings, address=f"127.0.0.1:{port}")
        assert await code_of(local.connect()) == "TemporalUnreachable"
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate))
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", str(certificate))
        monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(key))
        await local.connect()
        async with local.worker():
            outcome = await local.start(key="k")
        proxy.close()
        return outcome

    assert asyncio.run(scenario()).result == "k"
