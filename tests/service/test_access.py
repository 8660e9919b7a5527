import ssl
import subprocess
from contextlib import suppress

import httpx
import pytest

import askance
from askance import AskanceError
from askance.engine.live.places import Places
from askance.service.problems import Problem
from askance.service.routes.access import Access
from askance.service.settings import Settings
from servers import HOST, StartError, until
from service.support import PATIENT, connect, needs, payment, problem, read_response, serving

ROW = {"a": 50, "b": -7, "c": 0}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, numeric):
    """With two keys, over TLS. Its own client sends no key."""
    needs("openssl")
    folder = tmp_path_factory.mktemp("guarded")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem "
        f"-subj /CN=test -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    with serving(
        folder,
        numeric,
        PATIENT | {"service.limits.STALL_SECONDS": 3},
        workers=2,
        api_keys=["old-key", "new-key"],
        ssl_certfile="cert.pem",
        ssl_keyfile="key.pem",
        verify=ssl.create_default_context(cafile=folder / "cert.pem"),
    ) as started:
        del started.http.headers["Authorization"]
        yield started


@pytest.mark.parametrize("given", ["Bearer old-key", "bearer new-key"])
def test_every_key_opens(guarded, given):
    assert guarded.http.post("/v1/score", json=ROW, headers={"Authorization": given}).is_success


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer old-ke", "Basic old-key", "old-key"])
def test_anything_else_is_refused(guarded, given):
    response = guarded.http.post("/v1/score", json=ROW, headers={"Authorization": given})
    problem(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"
    assert "old-ke" not in response.text + guarded.log


def test_which_routes_are_open(guarded):
    v2 = "/v2/models/live"
    opened = ["/healthz", "/readyz", "/metrics", "/docs", "/v2/health/ready", f"{v2}/ready"]
    closed = ["/v1/model", "/v1/score/batch", "/v2", v2, f"{v2}/infer", "/other"]
    statuses = {path: guarded.http.get(path).status_code for path in opened + closed}
    assert statuses == dict.fromkeys(opened, 200) | dict.fromkeys(closed, 401)


def test_the_client_with_a_key_and_a_certificate(guarded):
    trust = ssl.create_default_context(cafile=guarded.folder / "cert.pem")
    with askance.Client(guarded.url, api_key="new-key", verify=trust, trust_env=False) as client:
        assert not client.score(ROW)["flagged"]


def test_plain_http_gets_no_answer_from_a_tls_port(guarded):
    with pytest.raises(httpx.TransportError):
        guarded.http.get(f"http://{HOST}:{guarded.port}/healthz")


def test_a_missing_certificate_stops_the_start(tmp_path, numeric):
    server = serving(tmp_path, numeric, ssl_certfile="absent.pem")
    with pytest.raises(StartError, match=r"^Error: --ssl-certfile"), server:
        pass


def test_beyond_loopback_needs_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: "listening")
    everywhere = {"model": tmp_path, "host": "0.0.0.0", "api_keys": ()}
    with pytest.raises(askance.AskanceError, match="ASKANCE_API_KEYS"):
        Settings(**everywhere).listen()
    assert Settings(**everywhere, no_auth=True).listen() == "listening"
    assert Settings(**everywhere | {"api_keys": (b"key",)}).listen() == "listening"


def test_a_port_in_use_is_named(tmp_path, numeric_server):
    with pytest.raises(askance.AskanceError, match="already in use; check --host and --port"):
        Settings(model=tmp_path, port=numeric_server.port).listen()


def test_a_key_with_spaces_is_one_key(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKANCE_API_KEYS", "correct horse a, second\r\nthird,,")
    assert Settings(model=tmp_path).api_keys == (b"correct horse a", b"second", b"third")


@pytest.mark.parametrize(
    "state", ["127.0.0.1:6379", ":password@valkey:6379/0", "u:pw@db/x", "host=db password=x"]
)
def test_an_address_is_not_taken_for_a_folder(state):
    with pytest.raises(AskanceError, match="put redis:// before it"):
        Places(state)


ADMIN = [
    "/v1/decisions",
    "/v1/decisions/7",
    "/v1/labels",
    "/v1/lists",
    "/v1/entities/lookup",
    "/v1/entities/forget",
]


def test_only_an_admin_key_opens_the_journal(tmp_path, model):
    with serving(tmp_path, model, api_keys=["scoring"], admin_keys=["admin"]) as server:
        for key, status in (("", 401), ("Bearer wrong", 401), ("Bearer scoring", 403)):
            for path in ADMIN:
                problem(server.http.post(path, headers={"Authorization": key}), status)
        with askance.Client(server.url, api_key="scoring", admin_key="admin", timeout=60) as client:
            client.set_list("card", client.score(payment())["id"], "block")
            assert until(lambda: list(client.decisions()))
        problem(server.http.post("/v1/score", headers={"Authorization": "Bearer admin"}), 401)


@pytest.mark.parametrize(("keys", "loopback"), [((b"scoring",), True), ((), False)])
def test_without_admin_keys_the_journal_is_closed_but_on_bare_loopback(keys, loopback):
    with pytest.raises(Problem, match="ASKANCE_ADMIN_KEYS"):
        Access(keys, (), loopback).require_admin({b"host": b"localhost"})


@pytest.mark.parametrize("headers", [{"Host": "rebound.example"}, {"Sec-Fetch-Site": "cross-site"}])
def test_a_web_page_cannot_reach_an_open_journal(server, headers):
    assert server.http.get("/v1/decisions").is_success
    problem(server.http.get("/v1/decisions", headers=headers), 403)


def test_a_key_in_a_trailer_is_no_key(guarded):
    trust = ssl.create_default_context(cafile=guarded.folder / "cert.pem")
    with trust.wrap_socket(connect(guarded), server_hostname=HOST) as connection:
        head = b"POST /v1/score HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head + b"2\r\n{}\r\n0\r\nAuthorization: Bearer old-key\r\n\r\n")
        assert read_response(connection)[0] == 401


def test_a_silent_tls_connection_is_closed(guarded):
    with connect(guarded) as silent, suppress(ConnectionResetError):
        assert silent.recv(1) == b""
