"""A `file:` URL in another tool's lock means what it means to conda."""

import pytest


@pytest.mark.parametrize("start", ["file://", "file:///", "file://localhost/"])
@pytest.mark.parametrize("name", ["spec.txt", "spec.conda-lock.yml"])
def test_a_local_package_is_installed(sandbox, start, name):
    archive = sandbox.channel.add("alpha")
    url = start + str(archive).lstrip("/")
    if name == "spec.txt":
        text = f"@EXPLICIT\n{url}\n"
    else:
        sandbox.recipe(dependencies=["alpha"])
        sandbox.run("lock", "demo")
        text = (sandbox.lock_directory() / "conda-lock.yml").read_text()
        text = text.replace(sandbox.locked()["alpha"]["url"], url)
    sandbox.run("create", sandbox.write(name, text))
    assert (sandbox.current("spec") / "share/alpha/version").read_text() == "1.0"
