"""`discuss` and `continue`, which the `lingloom` command carries out."""

from __future__ import annotations

import os
import subprocess
from argparse import Namespace

from lingmessage.discuss import command_line
from lingmessage.mailbox import Mailbox


def hand_over(args: Namespace, *, owns_process: bool) -> int:
    options = dict(vars(args))
    command, mailbox, subject = options.pop("command"), options.pop("mailbox", None), options.pop("about")
    words = command_line(command, Mailbox(mailbox), subject, options)
    if owns_process and os.name == "posix":
        os.execv(words[0], words)  # so that a signal reaches the process that calls the models
    return subprocess.call(words)
