"""What scanners need from the bill of materials."""

import json
import sys

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from envbuild.export.sbom import ImageFacts, sbom_text
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from tests.support.channel import site_packages
from tests.support.stacks import keep_secret, publish_stack

DIGEST = "sha256:" + "ab" * 32


def components(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    return {component["name"]: component for component in json.loads(text)["components"]}


def exported(sandbox, *options):
    return sandbox.run("export", "demo", "--format", "cyclonedx", *options)


def stored_chain(count, license="MIT"):
    """Each package needs the one before it."""
    packages = tuple(
        Package(
            name=f"p{n}",
            version="1",
            manager="conda",
            url=f"https://example.org/main/linux-64/p{n}-1-0.conda",
            dependencies={f"p{n - 1}": ""} if n else {},
            sha256=f"{n:064x}",
            build="0",
            channel="main",
            license=license,
        )
        for n in range(count)
    )
    return StoredLock.of(
        Lock(stack=Stack(name="demo", target=Target(arch="x86_64")), packages=packages)
    )


def test_purls_name_their_source_unless_the_lock_is_portable(sandbox):
    publish_stack(sandbox)
    keep_secret(sandbox)
    sandbox.run("lock", "demo")
    found = components(exported(sandbox).stdout)
    sources = {n: PackageURL.from_string(found[n]["purl"]).qualifiers for n in ("alpha", "trainer")}
    assert sources["alpha"]["repository_url"] == f"{sandbox.server.url}/main"
    assert sources["trainer"]["repository_url"].startswith(f"{sandbox.server.url}/pypi")
    sandbox.run("lock", "demo", "--portable")
    assert "repository_url" not in exported(sandbox).stdout


def test_an_outage_leaves_no_shorter_sbom(sandbox):
    publish_stack(sandbox, pip=[])
    sandbox.run("lock", "demo")
    earlier = sandbox.write("sbom.json", "complete")
    sandbox.server.faults["alpha-1.0"] = [403] * 9
    said = sandbox.run("export", "demo", "--format", "cyclonedx", "-o", earlier, code=4).stderr
    assert "alpha-1.0" in said
    assert earlier.read_text() == "complete"


def test_it_names_the_base_and_each_conda_packages_distributions(sandbox):
    files = [f"{site_packages()}/{stem}.dist-info/METADATA" for stem in ("Torch-2.1.0", "ft-0.0.0")]
    sandbox.channel.add("pytorch", "2.1", ["python"], files=dict.fromkeys(files, ""))
    image = {"base": f"docker://site/base:8@{DIGEST}"}
    publish_stack(sandbox, dependencies=["pytorch"], pip=[], image=image)
    sandbox.run("lock", "demo")
    assert "lacks the Python distributions of" in exported(sandbox, "--offline").stderr
    found = components(exported(sandbox).stdout)
    shipped = [each["purl"] for each in found["pytorch"]["components"]]
    assert shipped == ["pkg:pypi/ft@2.1", "pkg:pypi/torch@2.1.0"]
    base = PackageURL.from_string(found[f"site/base:8@{DIGEST}"]["purl"])
    assert (base.type, base.name, base.version, base.qualifiers["tag"]) == (
        "oci",
        "base",
        DIGEST,
        "8",
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mit", {"license": {"id": "MIT"}}),
        ("MIT OR (Apache-2.0 WITH LLVM-exception)", "expression"),
        ("GPL", "name"),
        ("GPL OR MIT", "name"),
        ("BSD 3-Clause", "name"),
        ("MIT AND", "name"),
    ],
)
def test_only_spdx_identifiers_make_an_expression(text, expected):
    forms = {"expression": {"expression": text}, "name": {"license": {"name": text}}}
    stored = stored_chain(1, text)
    (found,) = components(sbom_text(stored, stored.lock, ImageFacts({})))["p0"]["licenses"]
    assert found == (forms[expected] if isinstance(expected, str) else expected)


def test_the_work_grows_in_step_with_the_packages():
    def calls(count):
        stored, events = stored_chain(count), []
        sys.setprofile(lambda *event: events.append(None))
        try:
            sbom_text(stored, stored.lock, ImageFacts({}))
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)
    assert calls(500) < 11 * calls(50)
