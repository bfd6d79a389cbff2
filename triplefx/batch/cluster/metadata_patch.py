"""A patch of Ray's internals that stops its queries to cloud metadata services.

Even with the dashboard and usage statistics off, a new Ray node starts an API server process that
asks those services where it is. Ray has no setting for that, and we use nothing of that process.
"""

from contextlib import AbstractContextManager
from unittest import mock


def disable_metadata_queries() -> AbstractContextManager[object]:
    return mock.patch("ray._private.node.Node.start_api_server")
