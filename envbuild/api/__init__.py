"""The Python API: one method for each command. Each loads only the code that it needs."""

from envbuild.api.channels import ChannelMethods
from envbuild.api.checks import CheckMethods
from envbuild.api.cluster import ClusterMethods
from envbuild.api.environments import EnvironmentMethods
from envbuild.api.importing import ImportMethods
from envbuild.api.layers import LayerMethods
from envbuild.api.locks import LockMethods
from envbuild.api.reports import ReportMethods
from envbuild.api.running import RunMethods
from envbuild.api.shipping import ShippingMethods


class Workspace(
    ChannelMethods,
    CheckMethods,
    ClusterMethods,
    EnvironmentMethods,
    ImportMethods,
    LayerMethods,
    LockMethods,
    ReportMethods,
    RunMethods,
    ShippingMethods,
):
    """A directory of recipes and locks. `variant` stands for arch, target, python and cuda."""
