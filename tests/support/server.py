"""A real `lingloom serve` on a free loopback port, with this process's environment (see the `home` fixture).

with Server() as server:
    admin = server.login()            # an httpx.Client with the cookie and the CSRF token
    ada = server.add_user("ada")      # the same, for a new user
    server.client(key=server.key())   # with an API key; `server.client()` is anonymous
"""

import hashlib
import hmac
import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress

import httpx

from lingloom.settings import Settings
from tests.support.command import LINGLOOM, lingloom_json

PASSWORD = "a password for tests"
"""The admin's, and that of users from `add_user`."""


class Server:
    def __init__(self, **variables):
        """`variables` are added to the environment. An empty one counts as unset."""
        self.env = os.environ | {"LINGLOOM_ADMIN_PASSWORD": PASSWORD} | variables
        self.port = 0
        self._opened = ExitStack()

    def __enter__(self):
        self._log = self._opened.enter_context(tempfile.NamedTemporaryFile("a+"))
        try:
            self.start()
        except BaseException:
            self._opened.close()
            raise
        return self

    def __exit__(self, *_):
        if "COVERAGE_PROCESS_CONFIG" in os.environ:  # a killed process does not save what it measured
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(15)
        self._opened.close()

    def start(self):
        """After a stop, this starts again on the same port."""
        command = [*LINGLOOM, "serve", "--json", "--port", str(self.port)]
        process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, stderr=self._log, text=True)
        self.process = self._opened.enter_context(process)
        self._opened.callback(process.kill)
        self.announced = json.loads(process.stdout.readline() or "{}")
        if not self.announced.get("ok"):
            raise RuntimeError(f"The server did not start: {self.announced}\n{self.log()}")
        self.url = self.announced["url"]
        self.port = httpx.URL(self.url).port
        self.client().get("/health/ready").raise_for_status()

    def stop(self, how=signal.SIGTERM):
        """Signal the server, and return its exit code."""
        self.process.send_signal(how)
        return self.process.wait(60)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        self._opened.callback(client.close)
        return client

    def login(self, name="admin", password=PASSWORD):
        client = self.client()
        client.post("/login", data={"username": name, "password": password}).raise_for_status()
        secret = (
            self.env.get("CHAINLIT_AUTH_SECRET")
            or Settings.load(self.env["LINGLOOM_HOME"]).require_auth_secret()
        )
        signed = hmac.new(secret.encode(), client.cookies["access_token"].encode(), hashlib.sha256)
        client.headers["X-CSRF-Token"] = signed.hexdigest()
        return client

    def command(self, *args):
        """Run a `lingloom` command on the server's home, and return its JSON reply."""
        return lingloom_json(*args, env=self.env)

    def add_user(self, name, *options):
        """Add a user, with options of `lingloom user add`, and sign in."""
        assert self.command("user", "add", name, "--password", PASSWORD, *options)["ok"]
        return self.login(name)

    def key(self, user="admin", *options):
        return self.command("key", "create", user, *options)["key"]
