"""Wrapper files that keep `lll run serve` going under systemd, launchd or Task Scheduler."""

from __future__ import annotations

import os
import plistlib
import re
import shutil
import subprocess
import sys
from os.path import join
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.files import make_folder, replace_file
from lll.layout import absolute
from lll.naming import slug
from lll.store.rows import Row
from lll.texts import one_line
from lll.workdir import Workdir


class _Service(NamedTuple):
    name: str
    serve: list[str]
    reap: list[str]
    logs: str
    variables: dict[str, str]


# A service starts with none of the user's variables, and a bare PATH on which no agent is found.
_KEPT = r"PATH|(LINGLOOM|LINGMESSAGE)_\w+|(OPENAI|DASHSCOPE|ANTHROPIC|CODEX|GEMINI)_(API_KEY|BASE_URL)"
_SECRET = r"KEY|SECRET|PASSWORD|TOKEN|URL"
_LOGOUT_NOTES = {
    "systemd": "A user's service ends at logout. To keep it going, run 'loginctl enable-linger' once.",
    "launchd": "A launch agent ends at logout. Lock the screen instead, and keep the Mac awake.",
    "windows-task": "The task ends at sign-out, so lock the screen. It has only variables set with setx.",
}


def install_service(
    workdir: Workdir,
    target: str,
    *,
    name: str | None = None,
    interval: float = 300,
    max_concurrent: int = 1,
    runner_bin: str | None = None,
    apply: bool = False,
    enable: bool = True,
) -> Row:
    """Write the wrapper files into the workdir. Only with `apply` is anything installed or started."""
    if target not in _TARGETS:
        raise Refusal("invalid_option", f"{target!r} is not a target. Use {', '.join(_TARGETS)}.")
    program = _program(runner_bin)
    options = ["--interval", f"{interval:g}"]
    options += ["--max-concurrent", str(max_concurrent)] if max_concurrent > 1 else []
    service = _Service(
        name=slug(name or os.path.basename(workdir.root)),
        serve=[*program, "run", "serve", workdir.root, *options],
        reap=[*program, "run", "reaper", workdir.root],
        logs=join(workdir.layout.state, "logs"),
        variables=_variables(),
    )
    if re.search("[\x00-\x1f\ud800-\udfff]", "".join([*service.serve, *service.variables.values()])):
        raise Refusal(
            "invalid_path",
            "A service file cannot hold a path or a variable with control characters. Change it.",
        )
    render, install = _TARGETS[target]
    folder = join(workdir.layout.state, "service")
    make_folder(folder)
    make_folder(service.logs)
    # Agents read the workdir, and it may be committed. So only the installed copies hold secrets.
    secrets = [name for name in service.variables if re.search(_SECRET, name)]
    public = service._replace(variables={k: v for k, v in service.variables.items() if k not in secrets})
    files = [_save(join(folder, file), content) for file, content in render(public).items()]
    installed = install(dict(zip(files, render(service).values(), strict=True)), enable) if apply else []
    notes = [_LOGOUT_NOTES[target]]
    if secrets and target != "windows-task":
        notes.append(
            f"Only the copy that --apply installs, which only you can read, has {', '.join(secrets)}."
        )
    return {
        "target": target,
        "name": service.name,
        "apply": apply,
        "files": files,
        "installed": installed,
        "notes": notes,
    }


def _program(runner_bin: str | None) -> list[str]:
    if not runner_bin:
        if launcher := shutil.which("lll", path=os.path.dirname(sys.executable)) or shutil.which("lll"):
            return [os.path.abspath(launcher)]
        checkout = join(os.path.dirname(__file__), "..", "..", "lll")
        return [sys.executable, *([absolute(checkout)] if os.path.isfile(checkout) else ["-m", "lll"])]
    found = shutil.which(runner_bin) or os.path.expanduser(runner_bin)
    return [os.path.abspath(found) if os.sep in found else found]


def _variables() -> dict[str, str]:
    kept = {name: value for name, value in sorted(os.environ.items()) if value and re.fullmatch(_KEPT, name)}
    folders = {name: absolute(value) for name, value in kept.items() if name.endswith(("_HOME", "_ROOT"))}
    return {"PATH": os.defpath} | kept | folders


def _save(path: str, content: bytes, mode: int = 0o666) -> str:
    """Write a file. One that differs may have been edited, so it is kept under another name."""
    if os.path.exists(path):
        with open(path, "rb") as file:
            old = file.read()
        if old != content:
            replace_file(f"{path}.{os.urandom(3).hex()}.bak", old, mode=mode)
    replace_file(path, content, mode=mode)
    return path


def _systemd_word(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _systemd_command(words: list[str]) -> str:
    # systemd refuses a program whose own path holds a quote or a backslash, but takes any argument.
    words = ["/usr/bin/env", *words] if re.search("""['"\\\\$]""", words[0]) else words
    return " ".join(_systemd_word(word).replace("$", "$$") for word in words)


def _systemd_files(service: _Service) -> dict[str, bytes]:
    # Unit names must be ASCII.
    unit = "lll-" + re.sub("[^a-z0-9-]", lambda found: f"u{ord(found[0]):x}", service.name)[:200]
    environment = "".join(f"Environment={_systemd_word(f'{k}={v}')}\n" for k, v in service.variables.items())
    files = {
        f"{unit}.service": (
            f"[Unit]\nDescription=LLL runner for {service.name}\n\n"
            f"[Service]\nExecStart={_systemd_command(service.serve)}\n"
            f"{environment}"
            "Restart=on-failure\nRestartSec=15\nKillMode=mixed\nTimeoutStopSec=60\n\n"
            "[Install]\nWantedBy=default.target\n"
        ),
        f"{unit}-reaper.service": (
            f"[Unit]\nDescription=LLL reaper for {service.name}\n\n"
            f"[Service]\nType=oneshot\nExecStart={_systemd_command(service.reap)}\n{environment}"
        ),
        f"{unit}-reaper.timer": (
            f"[Unit]\nDescription=LLL reaper timer for {service.name}\n\n"
            "[Timer]\nOnBootSec=2min\nOnUnitActiveSec=5min\n\n[Install]\nWantedBy=timers.target\n"
        ),
    }
    return {name: text.encode() for name, text in files.items()}


def _launchd_files(service: _Service) -> dict[str, bytes]:
    label = f"com.lin.lll.{service.name}"
    job = {
        "Label": label,
        "ProgramArguments": service.serve,
        "EnvironmentVariables": service.variables,
        "RunAtLoad": True,
        "KeepAlive": True,
        "StandardOutPath": join(service.logs, "runner.stdout.log"),
        "StandardErrorPath": join(service.logs, "runner.stderr.log"),
    }
    return {f"{label}.plist": plistlib.dumps(job)}


def _powershell_text(text: str) -> str:
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"  # curly quotes end a string too


def _windows_files(service: _Service) -> dict[str, bytes]:
    program = _powershell_text(service.serve[0])
    arguments = _powershell_text(subprocess.list2cmdline(service.serve[1:]))
    task = _powershell_text(f"LLLRunner-{service.name}")
    lines = [
        "param([switch]$NoStart)",
        "$ErrorActionPreference = 'Stop'",
        f"$action = New-ScheduledTaskAction -Execute {program} -Argument {arguments}",
        "$trigger = New-ScheduledTaskTrigger -AtLogOn -User $env:USERNAME",
        "$settings = New-ScheduledTaskSettingsSet -RestartCount 3 -RestartInterval (New-TimeSpan -Minutes 1) "
        "-ExecutionTimeLimit ([TimeSpan]::Zero) -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries",
        f"Register-ScheduledTask -TaskName {task} -Action $action -Trigger $trigger -Settings "
        "$settings -Force",
        f"if (-not $NoStart) {{ Start-ScheduledTask -TaskName {task} }}",
    ]
    # Without a BOM, Windows PowerShell reads the script in the local code page.
    return {f"install-windows-task-{service.name}.ps1": "\r\n".join([*lines, ""]).encode("utf-8-sig")}


def _install_systemd(files: dict[str, bytes], enable: bool) -> list[str]:
    installed = _copy(
        files, join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "systemd", "user"), "systemctl"
    )
    _call("systemctl", "--user", "daemon-reload")
    if enable:
        runner, _, timer = map(os.path.basename, installed)
        _call("systemctl", "--user", "enable", "--now", runner, timer)
    return installed


def _install_launchd(files: dict[str, bytes], enable: bool) -> list[str]:
    installed = _copy(files, "~/Library/LaunchAgents", "launchctl")
    if enable:
        _call("launchctl", "load", "-w", installed[0])
    return installed


def _install_windows(files: dict[str, bytes], enable: bool) -> list[str]:
    (script,) = files
    options = [] if enable else ["-NoStart"]
    _call("powershell", "-NoProfile", "-ExecutionPolicy", "Bypass", "-File", script, *options)
    return [script]


def _copy(files: dict[str, bytes], folder: str, manager: str) -> list[str]:
    _require(manager)
    make_folder(folder := absolute(folder))
    return [_save(join(folder, os.path.basename(path)), content, 0o600) for path, content in files.items()]


def _require(manager: str) -> None:
    if not shutil.which(manager):
        raise Refusal(
            "no_service_manager", f"{manager} was not found, so nothing was installed. Check --target."
        )


def _call(*command: str) -> None:
    _require(command[0])
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise Refusal(
            "install_failed", f"'{' '.join(command)}' failed: {one_line(done.stderr or done.stdout, 500)}"
        )


_TARGETS = {
    "systemd": (_systemd_files, _install_systemd),
    "launchd": (_launchd_files, _install_launchd),
    "windows-task": (_windows_files, _install_windows),
}
