"""Connections that open together share one lookup of their host."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuild.fetch import http, session
from envbuild.util.urls import Location


@pytest.fixture
def lookups(monkeypatch):
    """The names that were looked up. Only the second address of `served.test` has a server."""
    names, real = [], socket.getaddrinfo

    def getaddrinfo(host, *arguments):
        if not host.endswith(".test"):
            return real(host, *arguments)
        names.append(host)
        if host != "served.test":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [*real("127.0.0.3", *arguments), *real("127.0.0.1", *arguments)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(session, "_LOOKUP_SECONDS", 1e12)
    monkeypatch.setenv("no_proxy", "*")
    return names


def outcomes(url):
    def get(_):
        try:
            with http.get(Location(url)) as response:
                return response.status_code
        except http.Failure as failure:
            return str(failure)

    with ThreadPoolExecutor(8) as pool:
        return set(pool.map(get, range(16)))


def test_a_host_is_looked_up_once_and_each_address_is_tried(sandbox, lookups):
    url = sandbox.server.url.replace("127.0.0.1", "served.test")
    assert outcomes(f"{url}/main/noarch/repodata.json") == {200}
    assert lookups == ["served.test"]


def test_an_unknown_host_is_looked_up_once(lookups):
    assert outcomes("http://unknown.test/") == {"the host name is unknown"}
    assert lookups == ["unknown.test"]
