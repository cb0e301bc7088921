"""Models that run on this machine, each in a child process."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lingloom.providers.gateway import Resources
    from lingloom.providers.provider import Provider


def create(resources: "Resources") -> "Provider":
    # Imported here, since the child process loads this package too and needs no HTTP client.
    from lingloom.providers.local.provider import LocalProvider

    return LocalProvider(resources.models_dir)
