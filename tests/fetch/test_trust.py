"""One setting must reach requests (indexes, files), uv (the Python index) and git."""

import subprocess

import pytest

from envbuild.errors import DownloadFailed
from envbuild.fetch import trust
from tests.support.channel import source_tree
from tests.support.server import Server
from tests.support.tools import require

pytestmark = pytest.mark.thorough


def run(*argv, cwd):
    subprocess.run(argv, cwd=cwd, check=True, capture_output=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    (folder / "authorities").mkdir()
    new = [require("openssl"), "req", "-x509", "-nodes", "-days", "2", "-newkey", "rsa:2048"]
    run(*new, "-subj", "/CN=Site", "-keyout", "ca.key", "-out", "authorities/ca.pem", cwd=folder)
    run(
        *new,
        *("-subj", "/CN=127.0.0.1", "-keyout", "server.key", "-out", "server.crt"),
        *("-CA", "authorities/ca.pem", "-CAkey", "ca.key"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
        cwd=folder,
    )
    parts = ((folder / name).read_text() for name in ("server.key", "server.crt"))
    (folder / "server.pem").write_text("".join(parts))
    return folder


@pytest.fixture
def secure(sandbox, certificates, monkeypatch):
    """A server with the site's certificate, which nothing trusts yet."""
    for name in trust.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    sandbox.channel.add_python()
    sandbox.index.add("beta")
    project = sandbox.path / "gamma"
    project.mkdir()
    for name, text in source_tree("gamma").items():
        (project / name).write_text(text)
    for words in ("init", "add .", "-c user.name=a -c user.email=a@example.org commit -m first"):
        run("git", *words.split(), cwd=project)
    run("git", "clone", "--bare", project, "gamma.git", cwd=sandbox.served)
    run("git", "update-server-info", cwd=sandbox.served / "gamma.git")
    server = Server(sandbox.served, certificates / "server.pem")
    yield server
    server.stop()


def pip_lines(server):
    index = f"--index-url {server.url}/pypi/simple"
    return [index, "beta", f"gamma @ git+{server.url}/gamma.git"]


def installed(sandbox):
    return {file.name for file in sandbox.current().glob("lib/*/site-packages/*.py")}


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SSL_CERT_FILE", "authorities/ca.pem"),
        ("REQUESTS_CA_BUNDLE", "authorities/ca.pem"),
        ("SSL_CERT_DIR", "authorities"),
    ],
)
def test_any_variable_serves_every_client(
    sandbox, workspace, secure, certificates, monkeypatch, variable, value
):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(certificates / (value if name == variable else "missing")))
    sandbox.set_channels(main={"url": f"{secure.url}/main"})
    sandbox.recipe(pip=pip_lines(secure))
    workspace().lock("demo")
    workspace(cache=sandbox.path / "empty").create("demo", verify=False)
    assert installed(sandbox) == {"beta.py", "gamma.py"}


def test_a_trusted_host_serves_every_client(sandbox, workspace, secure):
    host = secure.url.partition("://")[2]
    sandbox.recipe(pip=[f"--trusted-host {host}", *pip_lines(secure)])
    workspace().lock("demo")
    workspace(cache=sandbox.path / "empty").create("demo", verify=False)
    assert installed(sandbox) == {"beta.py", "gamma.py"}


def test_a_waiver_covers_neither_conda_nor_another_port(sandbox, workspace, secure):
    host = secure.url.partition("://")[2]
    assert not trust.is_trusted_host("https://127.0.0.1:1/x", [host])
    sandbox.set_channels(main={"url": f"{secure.url}/main"})
    sandbox.recipe(pip=[f"--trusted-host {host}", "beta"])
    with pytest.raises(DownloadFailed, match="not trusted"):
        workspace().lock("demo")


def test_a_bad_setting_is_named_only_when_it_matters(sandbox, workspace, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/missing")
    sandbox.recipe(dependencies=["python"])
    sandbox.run("create", "demo", "--no-verify", env={"SSL_CERT_FILE": "/missing"})
    sandbox.set_channels(main={"url": f"{secure.url}/main"})
    with pytest.raises(DownloadFailed, match="SSL_CERT_FILE names no certificate"):
        workspace().lock("demo", update=True)
