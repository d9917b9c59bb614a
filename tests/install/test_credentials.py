"""Packages' code and the checks run without the admin's credentials."""

import subprocess

import pytest

from envbuild.activation.environment import for_container_builder
from tests.support.channel import script, source_tree

pytestmark = pytest.mark.thorough

# Only the URLs tell that the first four are secrets.
SECRETS = {
    "SITE": "hush-channel",
    "SPARE": "hush-mirror",
    "WHEELS": "hush-index",
    "ELSEWHERE": "hush-other-recipe",
    "COPY": "Bearer hush-channel",
    "PGPASSWORD": "hush-1",
    "hf_token": "hush-2",
    "AWS_SECRET_ACCESS_KEY": "hush-3",
    "MYSQL_PWD": "hush-4",
    "SSH_AUTH_SOCK": "/tmp/hush-5",
    "EXTRA": "https://me:hush-6@index.example.org/simple",
    "CHANNELS": "https://conda.example.org/t/hush-7/ml",
    "NGCKEY": "hush-8",
    "DB_PASS_PROD": "hush-9",
    "DB_PASSWORD2": "hush-10",
    "SLACK_WEBHOOK": "hush-11",
    "HF_TOKEN_PATH": "/tmp/hush-12",
}
HARMLESS = {
    "TOKENIZERS_PARALLELISM": "false",
    "DISK": "/scratch",
    "PORT": "80",
    "BYPASS": "1",
    "MAX_TOKENS": "512",
    "TOKEN_LIMIT": "512",
    "UCX_IB_PKEY": "0x8001",
    "TIKTOKEN_CACHE_DIR": "/data/tiktoken",
    "SCRATCH": "/scratch/annesmith",
}


def assert_scrubbed(file):
    text = file.read_text()
    assert "hush" not in text
    assert {f"{name}={value}" for name, value in HARMLESS.items()} <= set(text.splitlines())


@pytest.fixture
def seen(sandbox):
    (seen := sandbox.path / "seen").mkdir()
    host = sandbox.server.url.removeprefix("http://")
    sandbox.server.credentials = "admin:hush-channel"
    sandbox.channels_file.write_text(f"""
        channels:
          main: {{url: "http://${{USER}}:${{SITE}}@{host}/main"}}
          unused: {{url: "${{DISK}}/channel", mirrors: ["http://{host}/${{SPARE}}/unused"]}}
        pypi: {{index: "http://${{WHEELS}}@{host}/pypi/simple"}}
    """)
    sandbox.recipe("other", pip=[f"--extra-index-url http://${{WHO}}:${{ELSEWHERE}}@{host}/more"])
    files = {
        "bin/.alpha-post-link.sh": f"env > {seen}/script",
        "etc/conda/activate.d/alpha.sh": f"env >> {seen}/hook",
        "bin/alpha": script(f"env > {seen}/check"),
    }
    sandbox.channel.add("alpha", files=files)
    checks = {"commands": ["alpha http://localhost:${PORT}/"]}
    sandbox.recipe(dependencies=["alpha"], checks=checks)
    sandbox.env |= SECRETS | HARMLESS | {"WHO": "annesmith"}
    return seen


@pytest.mark.parametrize("form", ["directory", "squashfs"])
def test_scripts_hooks_and_checks_see_none(sandbox, seen, form):
    sandbox.targets(nodes={"arch": "x86_64", "install": {"format": form}})
    sandbox.run("create", "demo", "--target", "nodes")
    for name in ("script", "hook", "check"):
        assert_scrubbed(seen / name)
    (seen / "check").unlink()
    sandbox.run("verify", "demo")
    assert_scrubbed(seen / "check")
    assert "SITE=hush-channel" in sandbox.run("run", "demo", "--", "env").stdout


def test_finishing_passes_none_on(sandbox, seen):
    sandbox.targets(future={"arch": "x86_64", "glibc": "2.99"})
    sandbox.run("create", "demo", "--target", "future", "--foreign")
    finish = sandbox.current() / ".envbuild/finish.sh"
    subprocess.run([finish], env=sandbox.env, check=True)
    assert "hush" not in finish.read_text()
    assert_scrubbed(seen / "script")
    assert_scrubbed(seen / "hook")
    assert_scrubbed(seen / "check")


def test_finishing_an_image_passes_none_on(sandbox, seen):
    final = sandbox.path / "final"
    sandbox.run("lock", "demo")
    sandbox.run("image", "demo", "--format", "tar", "-o", "demo.tar", "--runtime-prefix", final)
    subprocess.run(["tar", "-xf", sandbox.workspace / "demo.tar", "-C", "/"], check=True)
    subprocess.run([finish := final / ".envbuild/finish.sh"], env=sandbox.env, check=True)
    assert "hush" not in finish.read_text()
    assert_scrubbed(seen / "script")


def test_a_lock_names_its_own_without_a_workspace(sandbox, seen):
    sandbox.run("create", "demo")
    sandbox.channels_file.write_text("channels: {}\n")
    sandbox.run("verify", sandbox.current())
    assert "hush-channel" not in (seen / "check").read_text()


def test_a_layers_remembered_channels_count(sandbox, seen):
    sandbox.channel.add("beta")
    sandbox.recipe(dependencies=["beta"])
    sandbox.run("create", "demo")
    sandbox.run("extend", "demo", layer := sandbox.home / "layer")
    command = [*sandbox.command("extend")[:4], layer, "--conda", "alpha"]
    subprocess.run(command, cwd=sandbox.workspace, env=sandbox.env, check=True)
    assert_scrubbed(seen / "script")


def test_a_container_builder_can_still_pull_its_base(monkeypatch):
    own = {"APPTAINER_DOCKER_PASSWORD": "x", "https_proxy": "http://me:x@proxy.example.org"}
    for name, value in (own | {"REGISTRY_TOKEN": "x"}).items():
        monkeypatch.setenv(name, value)
    kept = for_container_builder(passes_variables_on=True)
    assert own.items() <= kept.items() and "REGISTRY_TOKEN" not in kept
    assert "REGISTRY_TOKEN" in for_container_builder(passes_variables_on=False)


@pytest.mark.parametrize("others", [[], ["--find-links ."]])
def test_a_backend_that_lock_runs_sees_none(sandbox, seen, others):
    tree = source_tree("beta")
    del tree["PKG-INFO"]
    tree["backend.py"] += f"os.system('cat /proc/$PPID/environ >> {seen}/backend')\n"
    sandbox.index.add_sdist("beta", tree=tree)
    sandbox.channel.add_python()
    sandbox.recipe(pip=[*others, "beta"])
    sandbox.server.credentials = None
    for_git = {"GIT_TOKEN": "hush-git", "https_proxy": "http://me:hush-proxy@127.0.0.1:9"}
    sandbox.run("lock", "demo", env=for_git)
    variables = (seen / "backend").read_text()
    assert "VIRTUAL_ENV=" in variables and "hush" not in variables
