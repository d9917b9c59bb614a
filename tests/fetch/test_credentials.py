import json

import pytest

from envbuild.errors import EnvbuildError
from envbuild.util import urls


@pytest.fixture
def box(sandbox, monkeypatch):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    monkeypatch.setenv("HOME", str(sandbox.home))
    monkeypatch.delenv("NETRC", raising=False)
    return sandbox


def set_user(box, user_info):
    box.set_channels(main={"url": box.server.url.replace("://", f"://{user_info}@") + "/main"})


each_form_of_credentials = pytest.mark.parametrize(
    ("user_info", "secret", "sent"),
    [
        ("me:right", "", "me:right"),
        ("me:r%2Fight", "", "me:r/ight"),
        ("${SECRET}", "token", "token:"),
        ("${SECRET}", "me:right", "me:right"),
        ("me:${SECRET}", "a%41b", "me:a%41b"),
        ("me:${SECRET}", "a#b?c/d@e f€", "me:a#b?c/d@e f€"),
    ],
)


@each_form_of_credentials
def test_the_urls_credentials_win_over_netrc(box, workspace, monkeypatch, user_info, secret, sent):
    (box.home / ".netrc").write_text("default login anonymous password guest\n")
    monkeypatch.setenv("SECRET", secret)
    box.server.credentials = sent
    set_user(box, user_info)
    box.server.faults["linux-64/repodata"] = [(302, "/main/linux-64/repodata.json?again")]
    workspace().create("demo", verify=False)
    assert (box.current() / "share/alpha/version").exists()


@each_form_of_credentials
def test_a_python_index_gets_the_same_credentials(
    box, workspace, monkeypatch, user_info, secret, sent
):
    (box.home / ".netrc").write_text("default login anonymous password guest\n")
    monkeypatch.setenv("SECRET", secret)
    box.channel.add_python()
    box.index.add("beta")
    box.server.credentials = sent
    url = box.server.url.replace("://", f"://{user_info}@")
    channels = {
        "channels": {"main": {"url": f"{url}/main"}},
        "pypi": {"index": f"{url}/pypi/simple"},
    }
    box.channels_file.write_text(json.dumps(channels))
    box.recipe(pip=["beta"])
    workspace().lock("demo")
    workspace(cache=box.path / "empty").create("demo", verify=False)
    assert list(box.current().glob("lib/*/site-packages/beta.py"))


def test_netrc_serves_a_url_without_credentials(box, workspace):
    (box.home / ".netrc").write_text("machine 127.0.0.1 login me password right\n")
    box.server.credentials = "me:right"
    workspace().lock("demo")
    assert box.versions() == {"alpha": "1.0"}


BROKEN = [
    "http://me:S3CRET#1@{}/site",
    "http://{0}#S3CRET@{0}/site",  # The password starts with digits, as a port does.
    "http://me:S3CRET?1@{}/site",
    "http://me:S3CRET 1@{}/site",
    "http://{0}/S3CRET@{0}/site",
    "http://me:S3CRET/a@{}/site",
    "http://me:a@S3CRET/x@{}/site",
    "http://{}/t/S3CRET",
    "http://me:S3CRET[@{}/site",
    "http://me:S3CRET@{}/site",
    "http://S3CRET@{}/site",
    "HTTP://me:S3CRET@{}/site",
    "ftp://me:S3CRET@{}/site",
    "me:S3CRET@{}/site",
    "me@example.org:S3CRET@{}/site",
    "S3CRET@{}/site",
    "//me:S3CRET@{}/site",
    "http:/me:S3CRET@{}/site",
    "http//me:S3CRET@{}/site",
    "{}/t/S3CRET/site",
    "http://{}/t/S3CRET/site",
    "http://{}/site?token=S3CRET",
]


@pytest.mark.parametrize("where", ["channels.yaml", "recipe", "pip", "variable"])
def test_no_form_of_url_shows_its_password(box, workspace, monkeypatch, where):
    shown = {}
    for form in BROKEN:
        url = form.format(box.server.url.partition("://")[2])
        if where == "recipe":
            box.recipe(channels=[url], dependencies=["alpha"])
        elif where == "pip":
            box.recipe(pip=[f"--index-url {url}", "beta"])
        else:
            monkeypatch.setenv("SITE", url)
            box.set_channels(main={"url": "${SITE}" if where == "variable" else url})
        with pytest.raises(EnvbuildError) as caught:
            workspace().lock("demo")
        shown[form] = f"{caught.value} {caught.value.hint} {caught.value.details}"
    assert not {form: text for form, text in shown.items() if "s3cret" in text.lower()}


@pytest.mark.parametrize(
    "text",
    [
        "a @ git+https://host:8080/repo@v1#egg=a",
        "git+ssh://git@host/repo@v1",
        "a @ file:./x@1.whl",
        "https://host:8080/a/@scope/c",
        "https://me:${TOKEN}@host/c",
        "./a:b@c",
    ],
)
def test_an_honest_at_sign_is_neither_refused_nor_masked(text):
    urls.refuse_broken(text, None)
    assert urls.masked(text) == text
