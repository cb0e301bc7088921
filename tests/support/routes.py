"""The app's own table of routes, walked in a process of its own, since Chainlit lives in globals."""

import json
import subprocess
import sys

_WALK = """
import json
from fastapi.routing import iter_route_contexts
from starlette.routing import Mount
from lingloom.web.app import app

def walk(routes, prefix=""):
    for route in iter_route_contexts(routes):
        if inner := getattr(route.route, "routes", None):
            yield from walk(inner, prefix + route.path)
        elif isinstance(route.route, Mount):
            yield None, prefix + route.path
        else:
            yield from ((method, prefix + route.path) for method in route.methods or ["ANY"])

print(json.dumps(list(walk(app.routes))))
"""


def routes_of(server):
    """Pairs of a method and a path, in the order of matching. A mount has None, and some take "ANY"."""
    walked = subprocess.run([sys.executable, "-c", _WALK], env=server.env, capture_output=True, text=True)
    assert walked.returncode == 0, walked.stderr
    return [tuple(route) for route in json.loads(walked.stdout)]
