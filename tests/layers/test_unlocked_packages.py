"""What users put in a layer without envbuild, and where they can put it."""

import json
import shutil

import pytest

from tests.support.channel import PLACEHOLDER, File, site_packages

pytestmark = pytest.mark.thorough


def install_by_hand(layer, name, version):
    home, info = layer / site_packages(), f"{name}-{version}.dist-info"
    (home / info).mkdir()
    (home / info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (home / info / "RECORD").write_text(f"{name}.py,,\n{info}/METADATA,,\n{info}/RECORD,,\n")
    (home / f"{name}.py").touch()


def test_no_link_leads_pip_into_the_base(site, sandbox):
    deep = "share/viewer/lab/schemas/theme"
    sandbox.index.add("viewer", files={"viewer.py": "", f"viewer-1.0.data/data/{deep}/a": ""})
    sandbox.index.add("left", files={"vendor/__init__.py": "", "vendor/left/lib/a.py": ""})
    sandbox.index.add("right", files={"vendor/__init__.py": "", "vendor/right.py": ""})
    site.publish(pip=["viewer", "left"])
    site.extend("--pip", "right")
    for folder in (deep, f"{site_packages()}/vendor/left/lib"):
        assert not (site.layer / "current" / folder).resolve().is_relative_to(site.base)
        (file,) = (site.layer / "current" / folder).iterdir()
        assert file.resolve().is_relative_to(site.base)


def test_it_outlives_a_change_until_a_new_base_has_it(site, sandbox):
    site.extend()
    own = site.layer / site_packages()
    install_by_hand(site.layer, "bonus", "0.1")
    install_by_hand(site.layer, "helper", "9")
    (own / "easy-install.pth").write_text("/my/project\n")
    said = sandbox.run("extend", site.layer, "--conda", "extra").stderr
    assert "helper==9, which pip installed, hides the base's helper" in said
    assert (own / "bonus.py").exists() and (own / "helper.py").exists()
    sandbox.index.add("bonus", "1.0")
    site.publish(pip=["bonus"])
    assert "replaces bonus==0.1" in sandbox.run("extend", site.layer, "--rebase").stderr
    assert not (own / "bonus.py").exists()
    assert (own / "easy-install.pth").read_text() == "/my/project\n"


def test_what_a_stale_shell_installed_is_named(site, sandbox):
    site.extend()
    earlier = (site.layer / "current").resolve()
    install_by_hand(earlier, "dropped", "1")
    site.extend("--conda", "extra")
    shutil.rmtree(site.layer / site_packages() / "dropped-1.dist-info")
    install_by_hand(earlier, "late", "2")
    (warning,) = site.extend("--conda", "tool")["warnings"]
    assert "pip put late==2 in an earlier state" in warning


def test_a_package_with_a_malformed_record_is_kept(site):
    site.extend()
    install_by_hand(site.layer, "odd", "1")
    (site.layer / site_packages() / "odd-1.dist-info/RECORD").write_text("a,b,c,d,e\n")
    site.extend("--conda", "extra")
    assert (site.layer / site_packages() / "odd.py").exists()


def test_another_python_takes_the_lock_along_and_names_the_rest(site, sandbox):
    sandbox.index.add("trainer", "1.0")
    site.extend("--pip", "trainer")
    install_by_hand(site.layer, "bonus", "0.1")
    sandbox.index.add("trainer", "2.0")
    sandbox.channel.add_python("3.12.0")
    sandbox.recipe("newer", python="3.12")
    sandbox.run("create", "newer")
    said = sandbox.run("extend", "newer", site.layer, "--rebase").stderr
    assert "another Python" in said and "bonus==0.1" in said
    assert (site.layer / site_packages("3.12") / "trainer-1.0.dist-info").is_dir()


def test_the_bases_kernel_and_data_variables_lead_to_the_layer(site, sandbox):
    spec = "share/jupyter/kernels/python3/kernel.json"
    files = {
        spec: json.dumps({"argv": [f"{PLACEHOLDER}/bin/python", "-m", "launcher"]}),
        f"{site_packages()}/launcher.py": "",
        "share/maps/europe": "",
        "etc/conda/activate.d/maps.sh": File('export MAPS="$CONDA_PREFIX/share/maps"'),
    }
    sandbox.channel.add("atlas", files=files)
    sandbox.channel.add("grids", files={"share/maps/asia": ""})
    site.publish(dependencies=["atlas"])
    site.extend("--conda", "grids")
    python = f"{(site.layer / 'current').resolve()}/bin/python"
    assert json.loads((site.layer / "current" / spec).read_text())["argv"][0] == python
    assert site.shell('ls "$MAPS"').stdout == "asia\neurope\n"
