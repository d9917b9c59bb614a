"""The site's Python index, which an environment keeps for the layers that are built on it.

A researcher has no `channels.yaml`, and PyPI may have a stranger's project under a site's name.
"""

from envbuild.config.channels import Channels
from envbuild.fetch.python_indexes import PythonIndex
from envbuild.prefix import Prefix
from envbuild.util import urls
from envbuild.util.files import write_file
from envbuild.util.text import read_text

_FILE = "python-index"


def record_site_index(prefix: Prefix, channels: Channels) -> None:
    """A mirror is left out, since it has only the files that were locked."""
    index = PythonIndex(channels.stated_pypi_index or "")
    if index.url and not (index.is_pypi or index.is_mirror):
        write_file(prefix.state / _FILE, f"{urls.without_secrets(index.url)}\n")


def site_index(prefix: Prefix) -> str | None:
    """Where the user lacks the variable for its credentials, `~/.netrc` may have them."""
    if not (file := prefix.state / _FILE).exists():
        return None
    url = read_text(file).strip()
    return urls.anonymous(url) if urls.unset_variables(url) else url
