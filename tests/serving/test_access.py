import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from roadsight.access import TOKEN_VARIABLE, Guard, listen, read_token, url_of
from roadsight.errors import RoadsightError

TOKEN = "0123456789abcdef"
ELSEWHERE = "192.0.2.1"


def post(token, peer="127.0.0.1", **request):
    """No socket is opened: `peer` is only what the app is told."""
    app = FastAPI()
    app.post("/")(lambda: "in")
    return TestClient(Guard(app, token), "http://127.0.0.1:8000", client=(peer, 1)).post("/", **request)


@pytest.mark.parametrize(
    ("peer", "headers", "status"),
    [
        ("127.0.0.1", {}, 200),
        ("::1", {"Host": "[::1]:8000"}, 200),
        ("::ffff:127.0.0.1", {"Host": "localhost", "Origin": "http://localhost"}, 200),
        (ELSEWHERE, {}, 403),
        ("127.0.0.1", {"Host": "localhost.example.com"}, 403),
        ("127.0.0.1", {"Host": "["}, 403),
        ("127.0.0.1", {"Origin": "http://example.com"}, 403),
        ("127.0.0.1", {"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_without_a_token_only_this_machine_is_answered(peer, headers, status):
    assert post(None, peer, headers=headers).status_code == status


@pytest.mark.parametrize("peer", ["127.0.0.1", ELSEWHERE])
def test_with_a_token_everyone_needs_it(peer):
    for offer in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}0", TOKEN, "Basic a", b"Basic \xff"):
        assert post(TOKEN, peer, headers={"Authorization": offer}).status_code == 401
    assert post(TOKEN, peer, headers={"Authorization": f"Bearer {TOKEN}"}).json() == "in"
    assert post(TOKEN, peer, auth=("anyone", TOKEN)).json() == "in"
    assert post(TOKEN, peer, auth=("anyone", TOKEN), headers={"Origin": "http://example.com"}).status_code == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", ELSEWHERE])
def test_another_address_needs_a_token(host):
    with pytest.raises(RoadsightError, match="needs a token"):
        listen(host, 0, None)


def test_a_taken_port_is_named():
    with listen("127.0.0.1", 0, None) as first, pytest.raises(RoadsightError, match="cannot listen on port"):
        listen("127.0.0.1", int(url_of(first).rpartition(":")[2]), None)


def test_a_weak_token_is_refused(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, f"{TOKEN}\n")
    assert read_token() == TOKEN
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    with pytest.raises(RoadsightError, match="16 or more"):
        read_token()
