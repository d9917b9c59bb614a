import json

import pytest

from tests.support.channel import Channel


def files_of(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_the_host_and_the_cache_leave_no_trace(sandbox):
    sandbox.channel.add("alpha", "1.0", ["__cuda >=12"], build="gpu", build_number=1)
    sandbox.channel.add("alpha", "1.0", ["beta"], build="cpu")
    sandbox.channel.add("beta")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    first = files_of(sandbox.lock_directory())
    assert set(sandbox.locked()["alpha"]["hash"]) == {"md5", "sha256"}
    (cached,) = (file for file in sandbox.cache.rglob("*.json") if b'["beta"]' in file.read_bytes())
    cached.write_bytes(cached.read_bytes().replace(b'["beta"]', b"[      ]"))
    (sandbox.home / ".condarc").write_text("channel_priority: strict\nchannels: [nowhere]")
    sandbox.workspace = sandbox.path / "elsewhere"
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo", env={"CONDA_OVERRIDE_CUDA": "12.4", "TZ": "Asia/Tokyo"})
    assert files_of(sandbox.lock_directory()) == first


@pytest.mark.parametrize("asked", [{"frameworks": ["pytorch"]}, {"dependencies": ["trainer"]}])
def test_builds_follow_the_variant_by_their_dependencies(sandbox, asked):
    sandbox.channel.add("cudatoolkit", "11.8.0")
    sandbox.channel.add("pytorch", "2.0", build="cuda_in_name_only")
    sandbox.channel.add("pytorch", "1.9", ["cudatoolkit 11.8.*"], build="h1")
    sandbox.channel.add("pytorch", "3.0", ["cudatoolkit 12.*"], build="h2")
    sandbox.channel.add("cudatoolkit", "12.0")
    sandbox.channel.add("trainer", depends=["pytorch"])
    sandbox.recipe(cuda=["11.8", "none"], **asked)
    sandbox.run("lock", "demo", "--all")
    assert sandbox.versions(variant="*cuda11.8")["pytorch"] == "1.9"
    assert sandbox.versions(variant="*cpu")["pytorch"] == "2.0"


def test_a_cpu_build_in_a_cuda_variant_is_an_error(sandbox):
    sandbox.channel.add("pytorch", "2.0")
    sandbox.recipe(cuda="11.8", frameworks=["pytorch"])
    assert "CUDA build of pytorch" in sandbox.run("lock", "demo", code=3).stderr


def test_a_clash_leads_with_both_chains_and_their_channels(sandbox):
    second = Channel(sandbox.served / "defaults")
    sandbox.channel.add("alpha", depends=["blas >=3", "sci 1.*"])
    sandbox.channel.add("bystander")
    for version in ("1.0", "1.1"):
        second.add("sci", version, ["blas <3"])
    for version in ("2.0", "3.0"):
        second.add("blas", version)
    sandbox.recipe(channels=["main", "defaults"], dependencies=["alpha", "bystander"])
    assert sandbox.run("lock", "demo", "-q", code=3).stderr.splitlines() == [
        "error: two requirements clash on blas:",
        "  alpha [main] -> blas >=3",
        "  alpha [main] -> sci 1.* [defaults] -> blas <3",
    ]
    assert "└─" in sandbox.run("lock", "demo", "-v", code=3).stderr


def test_a_clash_names_the_users_own_pin(sandbox):
    for version in ("3.8.0", "3.12.0"):
        sandbox.channel.add_python(version)
    sandbox.channel.add("old", depends=["python >=3.8,<3.9"])
    sandbox.recipe(python=["3.12", "3.8"], dependencies=["old"])
    said = sandbox.run("lock", "demo", code=3).stderr
    assert "  python 3.12" in said
    assert "do solve: --python 3.8" in said


def test_every_missing_package_is_explained_in_one_run(sandbox):
    for name in ("alpha", "beta"):
        sandbox.channel.add(name)
    sandbox.channel.add("numpy", "1.19", subdir="linux-ppc64le")
    sandbox.recipe(dependencies=["alpha", "beta", "nunpy", "numpy >=2"])
    said = sandbox.run("lock", "demo", "--arch", "ppc64le", code=3).stderr
    assert said.count("it exists for linux-64") == 2
    assert "did you mean 'numpy'" in said
    assert "which has 1.19" in said


def test_the_targets_glibc_limits_the_solve(sandbox):
    sandbox.channel.add("alpha", depends=["__glibc >=2.34"])
    sandbox.recipe(dependencies=["alpha"])
    assert "the target has glibc 2.28" in sandbox.run("lock", "demo", code=3).stderr


@pytest.mark.parametrize("spec", ["alpha >1 <2", "alpha >=>1", "alpha[colour=red"])
def test_a_bad_spec_names_its_line_before_any_request(sandbox, spec):
    sandbox.write("recipes/demo.yaml", f"channels: main\ndependencies:\n  - {spec}\n")
    error = sandbox.json("lock", "demo", code=2)["error"]
    assert (error["line"], error["exit_code"]) == (3, 2)
    assert not sandbox.server.requests


def test_specs_with_builds_channels_and_conditions(sandbox):
    Channel(sandbox.served / "defaults").add("alpha", "0.5")
    sandbox.channel.add("alpha", "2.0")
    sandbox.channel.add("beta", "1.2.3", build="h1_1")
    sandbox.channel.add("beta", "1.2.3", build="h2_2", build_number=2)
    power_only = {"spec": "absent", "when": {"arch": "ppc64le"}}
    sandbox.recipe(dependencies=["defaults::alpha", "beta=1.2.3=h1_1", power_only])
    sandbox.run("lock", "demo")
    assert sandbox.versions()["alpha"] == "0.5"
    assert sandbox.locked()["beta"]["url"].endswith("h1_1.tar.bz2")


def test_exclude_newer_keeps_undated_records(sandbox):
    sandbox.channel.add("alpha", "1.0")
    sandbox.channel.add("alpha", "2.0", timestamp=1_700_000_000_000)
    sandbox.recipe(dependencies=["alpha"], exclude_newer="2021-09-01")
    sandbox.run("lock", "demo")
    assert sandbox.versions() == {"alpha": "1.0"}


ODDITIES = {
    "empty info": lambda index: index.update(info={}),
    "no info": lambda index: index.pop("info"),
    "no packages.conda": lambda index: index.pop("packages.conda"),
    "unrelated bad record": lambda index: index["packages"].update({"x-1-0.tar.bz2": {"name": 7}}),
    "bad file name": lambda index: index["packages"].update({"nonsense": {"name": "y"}}),
    "related bad record": lambda index: index["packages"].update(
        {"alpha-9-0.tar.bz2": {"version": []}}
    ),
    "no hashes": lambda index: [
        index["packages"]["alpha-1.0-0.tar.bz2"].pop(k) for k in ("md5", "sha256")
    ],
}


@pytest.mark.parametrize("oddity", ODDITIES)
def test_odd_indexes_solve(sandbox, oddity):
    sandbox.channel.add("alpha")
    file = sandbox.channel.path / "linux-64/repodata.json"
    index = json.loads(file.read_text())
    ODDITIES[oddity](index)
    file.write_text(json.dumps(index))
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    record = sandbox.channel.records["linux-64"]["alpha-1.0-0.tar.bz2"]
    assert sandbox.locked()["alpha"]["hash"] == {key: record[key] for key in ("md5", "sha256")}


@pytest.mark.parametrize("only", ["noarch", "linux-64"])
def test_a_channel_with_one_directory_solves_offline_too(sandbox, only):
    Channel(sandbox.served / "defaults", [only]).add("alpha", subdir=only)
    sandbox.recipe(channels=["defaults"], dependencies=["alpha"])
    sandbox.run("lock", "demo")
    sandbox.server.stop()
    sandbox.run("lock", "demo", "--update", "--offline")
    assert sandbox.versions() == {"alpha": "1.0"}


def test_the_solver_chooses_python_where_the_recipe_does_not(sandbox):
    sandbox.channel.add_python("3.10.0")
    sandbox.recipe(dependencies=["python"])
    sandbox.run("lock", "demo")
    sandbox.channel.add_python("3.11.0")
    assert sandbox.json("lock", "demo")["locks"][0]["variant"] == "linux-64-py3.10-cpu"
    sandbox.run("lock", "demo", "--update")
    assert sandbox.lock_directory().name == "linux-64-py3.11-cpu"


def test_a_python_that_was_asked_for_stays(sandbox):
    for version in ("3.10.0", "3.11.0"):
        sandbox.channel.add_python(version)
    sandbox.recipe(dependencies=["python"])
    sandbox.run("lock", "demo", "--python", "3.10")
    sandbox.run("lock", "demo", "--update")
    assert sandbox.versions() == {"python": "3.10.0"}


def test_an_index_may_keep_its_files_elsewhere(sandbox):
    archive = sandbox.channel.add("alpha")
    (sandbox.served / "pool").mkdir()
    archive.rename(sandbox.served / "pool" / archive.name)
    file = archive.with_name("repodata.json")
    moved = {"info": {"subdir": "linux-64", "base_url": "../../pool/"}, "repodata_version": 2}
    file.write_text(json.dumps(json.loads(file.read_text()) | moved))
    sandbox.recipe(dependencies=["alpha"])
    assert "portable" in sandbox.run("lock", "demo", "--portable", code=2).stderr
    sandbox.run("create", "demo")
    assert sandbox.locked()["alpha"]["url"] == f"{sandbox.server.url}/pool/{archive.name}"
