import pytest

from envbuild.util.files import remove
from tests.image.base_image import make_base, make_power_base
from tests.image.builders import install_apptainer, install_buildah


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return make_base(tmp_path_factory.mktemp("bases") / "base")


@pytest.fixture(scope="session")
def power_base(base):
    return make_power_base(base.with_name("power base"), base)


@pytest.fixture
def apptainer(sandbox):
    install_apptainer(sandbox)


@pytest.fixture
def buildah(sandbox):
    install_buildah(sandbox)
    yield
    remove(sandbox.path / "store")
