import pytest

from envbuild.errors import BadInput


def test_an_existing_recipe_is_replaced_only_by_force(bring, sandbox):
    first = bring("dependencies: [alpha]", force=False)
    assert bring("dependencies: [alpha]", force=False).text == first.text
    with pytest.raises(BadInput, match="already exists"):
        bring("dependencies: [beta]", force=False)
    assert (sandbox.workspace / "recipes/demo.yaml").read_text() == first.text
    assert bring("dependencies: [beta]").specs == ["beta"]


def test_a_recipe_saved_as_yml_is_not_shadowed(bring, sandbox):
    sandbox.write("recipes/demo.yml", "dependencies: [mine]\n")
    with pytest.raises(BadInput, match="already exists"):
        bring("dependencies: [alpha]", force=False)


def test_the_source_is_never_overwritten(bring):
    with pytest.raises(BadInput, match="replace the file itself"):
        bring("dependencies: [alpha]", "recipes/demo.yaml")


def test_a_name_cannot_leave_the_recipes(bring, sandbox):
    imported = bring("name: ../../up\ndependencies: [alpha]", name=None).imported
    assert imported.path == str(sandbox.workspace / "recipes/up.yaml")
    with pytest.raises(BadInput, match="cannot be the name"):
        bring("dependencies: [alpha]", name="../up")


def test_replacing_a_bundled_recipe_is_reported(bring):
    assert "bundled" in bring("dependencies: [alpha]", name="opence-1.2.2").said("opence-1.2.2")


def test_an_imported_environment_locks_and_its_lock_imports(sandbox):
    sandbox.channel.add_python("3.10.4")
    sandbox.channel.add("alpha", "1.0", ["python"])
    sandbox.index.add("beta")
    text = f"""\
        name: demo
        channels: [{sandbox.server.url}/main]
        dependencies: [python=3.10, alpha, pip: [beta]]
        """
    sandbox.run("import", sandbox.write("environment.yml", text))
    sandbox.run("lock", "demo", "--arch", "x86_64", "--portable")
    sandbox.run("import", sandbox.lock_directory() / "conda-lock.yml", "--name", "again")
    sandbox.run("lock", "again", "--arch", "x86_64")
    expected = {"python": "3.10.4", "alpha": "1.0", "beta": "1.0"}
    assert sandbox.versions("again") == sandbox.versions("demo") == expected
