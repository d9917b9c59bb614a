"""What a request makes of the packages that the base has."""

from tests.support.channel import site_packages


def test_the_bases_wheel_serves_a_conda_package_that_accepts_its_version(site, sandbox):
    files = {"site-packages/helper-3.0.dist-info/METADATA": ""}
    pure = {"subdir": "noarch", "noarch": "python", "files": files}
    sandbox.channel.add("helper", "3.0", ["python", "extra"], **pure)
    sandbox.channel.add("easy", "1.0", ["helper >=1"])
    sandbox.channel.add("picky", "1.0", ["helper >=3"])
    assert [change["name"] for change in site.extend("--conda", "easy")["changes"]] == ["easy"]
    assert not list((site.layer / site_packages()).iterdir())
    said = site.extend("--conda", "picky", code=3)["error"]["message"]
    assert "helper 3.0" in said and "helper 2.0 from pip" in said


def test_another_python_is_a_clash_with_the_base(site):
    said = site.extend("--conda", "python=3.12", code=3)["error"]["message"]
    assert "python=3.12, and the base has python 3.11.0" in said


def test_a_clash_names_the_project_that_caused_it(site, sandbox):
    text = '[project]\nname = "old"\nversion = "1"\ndependencies = ["helper<2"]\n'
    project = sandbox.write("old/pyproject.toml", text).parent
    sandbox.index.add("helper", "1.0")
    said = site.extend("-e", project, code=3)["error"]["message"]
    assert f"{project} needs helper<2" in said and "the base has helper 2.0" in said


def test_a_library_of_the_base_is_never_hidden(site, sandbox):
    sandbox.channel.add("libdb", files={"lib/libdb.so.0": "new"})
    sandbox.channel.add("olddb", files={"lib/libdb.so.0": "old"})
    site.publish(dependencies=["libdb"])
    assert "libdb.so.0" in sandbox.run("extend", "demo", site.layer, "--conda", "olddb").stderr
    assert (site.layer / "lib/libdb.so.0").read_text() == "new"
