"""`audit` on locks and on what is published."""

import json
import shlex
import zipfile

import pytest

import envbuild
from envbuild.cli.main import main
from tests.support.channel import site_packages


def record(id, name, fixed, ecosystem="PyPI", **more):
    events = [{"introduced": "0"}, {"fixed": fixed}]
    entry = {"package": {"ecosystem": ecosystem, "name": name}}
    return {
        "id": id,
        "affected": [entry | {"ranges": [{"type": "ECOSYSTEM", "events": events}]}],
    } | more


def add_framework(box, version):
    """Its conda name is not its distribution's, as with pytorch and torch."""
    files = {f"{site_packages()}/blaze-{version}.post100.dist-info/METADATA": "Name: blaze\n"}
    box.channel.add("pyblaze", version, ["python", "libnative"], files=files)


@pytest.fixture
def site(sandbox, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE_DIR", str(sandbox.cache))
    sandbox.channel.add_python()
    sandbox.channel.add("libnative")
    add_framework(sandbox, "1.9")
    sandbox.index.add("helper", "2.0")
    sandbox.keys = {"python": "3.11", "dependencies": ["pyblaze"], "pip": ["helper"]}
    sandbox.recipe(**sandbox.keys)
    sandbox.api = envbuild.Workspace(sandbox.workspace, channels=sandbox.channels_file)
    sandbox.api.lock("demo")
    sandbox.records = sandbox.workspace / "osv"
    for each in (
        record("GHSA-1", "blaze", "1.10", aliases=["CVE-1"], summary="A hole"),
        record("PYSEC-1", "Blaze", "1.10", aliases=["CVE-1"]),
        record("PYSEC-2", "helper", "2.0"),
        record("PYSEC-3", "helper", "3.0", withdrawn="2024-01-01T00:00:00Z"),
        record("NPM-1", "helper", "9.0", "npm"),
    ):
        sandbox.write(f"osv/{each['id']}.json", json.dumps(each))
    return sandbox


def findings(site, *locks, error=envbuild.CheckFailed, **options):
    with pytest.raises(error) as failure:
        site.api.audit(*locks, **{"advisories": site.records} | options)
    return failure.value.result


def test_one_hole_is_one_finding_and_its_remedy_mends_it(site, capsys):
    result = findings(site)
    (found,) = result.findings
    assert found[:7] == ("demo", "linux-64-py3.11-cpu", "pyblaze", "1.9", "GHSA-1", "1.10", "blaze")
    assert found.aliases == ["CVE-1", "PYSEC-1"]
    assert "libnative" in [gap.package for gap in result.not_covered]
    shared = ["-C", str(site.workspace), "--channels", str(site.channels_file)]
    assert main(["audit", "--advisories", str(site.records), *shared]) == 1
    assert f"fixed in 1.10: {found.remedy}" in capsys.readouterr().out
    add_framework(site, "1.10")
    assert main([*shlex.split(found.remedy)[1:], *shared]) == 0
    assert site.api.audit(advisories=site.records).findings == []


def test_a_waiver_by_any_alias_keeps_the_finding_and_passes(site):
    site.recipe(**site.keys, audit={"waive": [{"id": "cve-1", "reason": "no Spark here"}]})
    (found,) = site.api.audit("demo", advisories=site.records).findings
    assert found.waived == "no Spark here"


def test_what_is_published_is_audited_though_its_lock_has_moved_on(site):
    site.api.create("demo", verify=False, pyc=False)
    add_framework(site, "1.10")
    site.api.lock("demo", update=True)
    site.server.stop()
    assert [found.version for found in findings(site, published=True).findings] == ["1.9"]


def test_yaml_in_a_zip_keeps_an_unquoted_version(site):
    text = """
        id: PYSEC-4
        affected:
        - package: {name: helper, ecosystem: PyPI}
          ranges: [{type: ECOSYSTEM, events: [{introduced: 0}, {fixed: 2.10}]}]
    """
    with zipfile.ZipFile(site.path / "all.zip", "w") as archive:
        archive.writestr("vulns/helper/PYSEC-4.yaml", text)
        archive.writestr(".github/workflow.yml", "on: push")
    result = findings(site, advisories=site.path / "all.zip")
    assert [(found.package, found.fixed) for found in result.findings] == [("helper", "2.10")]
    assert result.damaged == []


@pytest.mark.parametrize(
    "text",
    ['{"id": "X', "[]", '{"id": "X", "affected": 3}', '{"id": "X", "aliases": "Y"}', "[" * 9999],
)
def test_a_damaged_record_is_named_and_never_gives_a_clean_result(site, text):
    broken = site.write("osv/broken.json", text)
    assert [each.file for each in findings(site).damaged] == [str(broken)]
    for name in ("GHSA-1", "PYSEC-1"):
        (site.records / f"{name}.json").unlink()
    assert findings(site, error=envbuild.BadInput).findings == []


def test_an_audit_of_nothing_is_refused(site):
    for options in ({"advisories": site.home}, {"advisories": site.records, "published": True}):
        with pytest.raises(envbuild.BadInput, match=r"no OSV record|nothing to audit"):
            site.api.audit(**options)


def test_records_behind_a_link_are_read(site):
    linked = site.workspace / "linked"
    linked.mkdir()
    (linked / "pypi").symlink_to(site.records)
    (linked / "again").symlink_to(linked)
    assert len(site.json("audit", "--advisories", linked, code=1)["findings"]) == 1


def test_a_published_stack_is_audited_with_no_cache_and_no_network(site):
    site.api.create("demo", verify=False)
    options = ["--published", "--offline", "--advisories", site.records]
    empty = {"ENVBUILD_CACHE_DIR": str(site.path / "empty")}
    assert len(site.json("audit", *options, env=empty, code=1)["findings"]) == 1


def test_more_findings_read_an_environments_record_no_more_often(site, monkeypatch):
    site.api.create("demo", verify=False)
    reads, read = [], envbuild.prefix.read_versioned_json
    monkeypatch.setattr(
        "envbuild.prefix.read_versioned_json", lambda *a: reads.append(a) or read(*a)
    )
    assert len(findings(site, published=True).findings) == 1
    for_one = len(reads)
    for number in range(10):
        site.write(f"osv/more{number}.json", json.dumps(record(f"X-{number}", "blaze", "2")))
    assert len(findings(site, published=True).findings) == 11
    assert len(reads) == 2 * for_one > 0


def test_a_record_joins_all_the_vulnerabilities_that_it_names(site):
    for id, aliases in (("X-1", ["A"]), ("X-2", []), ("X-3", ["B"]), ("X-4", ["B", "A"])):
        site.write(f"osv/{id}.json", json.dumps(record(id, "helper", "3", aliases=aliases)))
    found = {each.id: each.aliases for each in findings(site).findings if each.package == "helper"}
    assert found == {"X-2": [], "X-1": ["A", "B", "X-3", "X-4"]}
