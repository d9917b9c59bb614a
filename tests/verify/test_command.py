"""The checks on environments that the real installer made."""

from envbuild.util import host
from tests.support.channel import PLACEHOLDER, script
from tests.verify.planted import SITE, Compiler, link


def findings(sandbox, code):
    results = sandbox.json("verify", "demo", code=code)["results"]
    return [(r["status"], r["path"], r["owner"]) for r in results if r["status"] != "passed"]


def test_all_that_an_install_does_is_expected_and_later_damage_is_not(sandbox):
    post_link = 'cd "$PREFIX"; echo made > etc/made; ln -s made etc/link; rm etc/doomed'
    files = {"etc/config": PLACEHOLDER, "etc/alias": link("config"), "etc/shared": "alpha's"}
    files |= {"etc/doomed": "x", "bin/.alpha-post-link.sh": script(post_link)}
    sandbox.channel.add_python()
    sandbox.channel.add("pip")
    sandbox.channel.add("alpha", files=files)
    sandbox.channel.add("beta", files={"etc/shared": "beta's"})
    pure = {"site-packages/pure.py": "def main(): pass"}
    info = {"link.json": {"noarch": {"type": "python", "entry_points": ["pure = pure:main"]}}}
    info["link.json"]["package_metadata_version"] = 1
    sandbox.channel.add(
        "pure", "1", ["python"], subdir="noarch", noarch="python", files=pure, info=info
    )
    sandbox.index.add("gamma", scripts=["gamma = gamma:main"])
    sandbox.recipe(dependencies=["python", "alpha", "beta", "pure"], pip=["gamma"])
    sandbox.run("create", "demo")
    assert findings(sandbox, 0) == []

    for path in ("bin/pure", "etc/config", f"{SITE}/gamma.py"):
        (sandbox.current() / path).unlink()
        (sandbox.current() / path).write_text("edited")
    (sandbox.current() / SITE / "pure.py").unlink()
    assert findings(sandbox, 1) == [
        ("failed", "bin/pure", "pure"),
        ("failed", "etc/config", "alpha"),
        ("failed", f"{SITE}/gamma.py", "gamma"),
        ("failed", f"{SITE}/pure.py", "pure"),
        ("failed", "pure", "pure"),
        ("failed", "gamma", "gamma"),
    ]


def test_an_environment_that_dies_of_sigill_is_not_published(sandbox):
    sandbox.channel.add_python()
    dying = "import os, signal; os.kill(os.getpid(), signal.SIGILL)"
    sandbox.channel.add("alpha", files={f"{SITE}/alpha.py": dying})
    sandbox.recipe(dependencies=["python", "alpha"], checks={"imports": ["alpha"]})
    said = " ".join(sandbox.run("create", "demo", code=1).stderr.split())
    assert "SIGILL" in said
    assert "CPU mismatch" in said
    assert not [*sandbox.workspace.glob("envs/demo/*/current")]


def test_a_foreign_environment_gets_the_static_checks(sandbox):
    cc = Compiler("ppc64le", sandbox.path / "build")
    files = {"lib/libuser.so": cc.needing_version("libc.so.6", "GLIBC_2.28")}
    sandbox.channel.add("alpha", subdir="linux-ppc64le", files=files)
    sandbox.targets(old={"arch": "ppc64le", "glibc": "2.17"}, new={"arch": "ppc64le"})
    sandbox.recipe(dependencies=["alpha"])
    assert (
        "GLIBC_2.28" in sandbox.run("create", "demo", "--target", "old", "--foreign", code=1).stderr
    )
    sandbox.run("create", "demo", "--target", "new", "--foreign")


def test_checks_never_see_the_caller_s_stack(sandbox):
    sandbox.channel.add("alpha", files={"bin/alpha-tool": script("exit 0")})
    sandbox.channel.add("beta")
    sandbox.recipe("a", dependencies=["alpha"])
    sandbox.recipe("b", dependencies=["beta"], checks={"commands": ["alpha-tool"]})
    sandbox.run("create", "a")
    inside = sandbox.run("run", "a", "--", *sandbox.command("create", "b"), code=1)
    assert "alpha-tool: command not found" in inside.stdout


def test_the_library_path_of_activation_leads_the_loader(sandbox):
    cc = Compiler(host.arch(), sandbox.path / "build")
    files = {"bin/tool": cc.program_needing("libend.so"), "opt/libend.so": cc.library("libend.so")}
    sandbox.channel.add("alpha", files=files)
    sandbox.recipe("plain", dependencies=["alpha"])
    said = sandbox.run("create", "plain", code=1).stdout
    assert "Failed in alpha:" in said
    assert "envbuild create" not in said
    path = {"LD_LIBRARY_PATH": "${CONDA_PREFIX}/opt:${LD_LIBRARY_PATH}"}
    sandbox.recipe(dependencies=["alpha"], activation={"env": path}, checks={"commands": ["tool"]})
    sandbox.run("create", "demo")
