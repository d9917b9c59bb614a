"""Looking up again the entries of a lock whose details cannot be trusted."""

from collections.abc import Collection
from dataclasses import replace

from envbuild.lock.model import Lock, Package
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.records import to_package


def with_indexed_details(indexes: Indexes, lock: Lock, doubtful: Collection[Package]) -> Lock:
    """A conda entry becomes what its channel says of that file, or goes if it has none such.

    A pip entry only loses its hash, which the pip solve takes from the index again.
    """

    def refreshed(package: Package) -> list[Package]:
        if package not in doubtful:
            return [package]
        if package.manager == "pip":
            return [package._replace(sha256=None, md5=None)]
        if package.channel not in lock.channels:
            return []
        channel = indexes.fetcher.channels.resolve(package.channel)
        records = indexes.pool([channel], lock.stack.target.subdir).records(package.name)
        same = [record for record in records if record.file_name == package.filename]
        return [to_package(record, channel, set(lock.conda)) for record in same[:1]]

    return replace(lock, packages=tuple(new for old in lock.packages for new in refreshed(old)))
