import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.server.receiver import receiver, refusing_proxy
from tests.server.shop import APPROVE, refusal
from touba.diagnostics import ToubaError
from touba.server import oidc
from touba.server.settings import OidcSettings


class Issuer:
    def __init__(self):
        self.keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("one", "two")}
        self.keys["rsa"] = rsa.generate_private_key(65537, 2048)
        self.published = ["one", "rsa"]
        self.fetches, self.is_up, self.url = 0, True, None
        self.settings = {}

    def answer(self, path, headers, body):
        if not self.is_up:
            return 500, None
        if path == "/.well-known/openid-configuration":
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | self.settings
        self.fetches += 1
        return 200, {"keys": [self.public(name) for name in self.published]}

    def public(self, name):
        algorithm = jwt.get_algorithm_by_name("RS256" if name == "rsa" else "ES256")
        return algorithm.to_jwk(self.keys[name].public_key(), as_dict=True) | {"kid": name}

    def claims(self, **changes):
        claims = {"iss": self.url, "aud": "desk", "sub": "mia", "exp": int(time.time()) + 600}
        claims |= {"scope": "openid decide", "roles": ["manager"]} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, key="one", kid=None, **changes):
        algorithm = "RS256" if key == "rsa" else "ES256"
        return jwt.encode(self.claims(**changes), self.keys[key], algorithm, {"kid": kid or key})


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setattr(oidc, "FETCH_PAUSE_SECONDS", 0)
    made = Issuer()
    with receiver(made.answer) as made.url, refusing_proxy(monkeypatch):
        yield made


def test_a_jwt_counts_only_if_it_is_the_issuers_for_this_server_and_now(shop, issuer):
    server = shop.serve(oidc=OidcSettings(issuer.url, "desk"))
    run_id, request = server.refund()
    named = {"kid": "one"}
    bad = [
        issuer.token(aud="another"),
        issuer.token(aud=None),
        issuer.token(iss="https://other.test"),
        issuer.token(exp=int(time.time()) - 2),
        issuer.token(exp=None),
        issuer.token(exp=[]),
        issuer.token(nbf=int(time.time()) + 600),
        issuer.token(sub=None),
        issuer.token(sub="two\nlines"),
        issuer.token("two"),
        issuer.token("two", kid="one"),
        issuer.token("one", kid="rsa"),
        jwt.encode(issuer.claims(), None, "none", named),
        jwt.encode(issuer.claims(), issuer.public("one")["x"], "HS256", named),
        "a.b.c",
        "..",
    ]
    for token in bad:
        assert refusal(server.post(request, APPROVE, token)) == (401, "TokenRequired")

    fetches = issuer.fetches
    no_right, no_role = issuer.token(scope="openid"), issuer.token(roles="clerk")
    assert refusal(server.post(request, APPROVE, no_right)) == (403, "TokenRightMissing")
    assert refusal(server.post(request, APPROVE, no_role)) == (403, "HumanApprovalRoleRequired")
    assert refusal(server.get("/v1/runs", issuer.token())) == (403, "TokenRightMissing")
    assert server.get("/v1/runs", issuer.token("rsa", roles=["audit"])).status_code == 200
    assert issuer.fetches == fetches

    issuer.published.append("two")
    assert server.post(request, APPROVE, issuer.token("two")).json()["decided_by"] == "mia"
    assert server.settled(run_id)["status"] == "success"


def test_roles_may_be_nested_and_an_outage_is_not_a_bad_token(shop, issuer):
    server = shop.serve(oidc=OidcSettings(issuer.url, "desk", "realm.roles"))
    _, request = server.refund()
    token = issuer.token(roles=None, realm={"roles": ["manager"]})
    issuer.is_up = False
    assert refusal(server.post(request, APPROVE, token)) == (503, "OidcIssuerUnavailable")
    assert server.get("/v1/requests", "ana").status_code == 200
    issuer.is_up = True
    assert server.post(request, APPROVE, issuer.token()).status_code == 403
    assert server.post(request, APPROVE, token).status_code == 200


def test_settings_that_cannot_be_used_count_as_an_outage(shop, issuer):
    server = shop.serve(oidc=OidcSettings(issuer.url, "desk"))
    token = issuer.token(roles=["audit"])
    for settings in (
        {"issuer": f"{issuer.url}/other"},
        {"jwks_uri": None},
        {"jwks_uri": 7},
        {"jwks_uri": f"{issuer.url}/\nkeys"},
    ):
        issuer.settings = settings
        assert refusal(server.get("/v1/runs", token)) == (503, "OidcIssuerUnavailable")
    assert issuer.fetches == 0
    issuer.settings = {}
    assert server.get("/v1/runs", token).status_code == 200


def test_an_issuer_off_loopback_needs_https():
    with pytest.raises(ToubaError, match="https"):
        oidc.Issuer("http://login.test", "desk", "roles")
