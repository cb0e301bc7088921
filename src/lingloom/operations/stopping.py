"""How long a server or a worker takes to stop. Supervisors usually allow 30 seconds."""

import os
import threading

DRAIN_SECONDS = 20
LAST_SECOND = 28


def exit_by_deadline() -> None:
    """Exit even if the stop hangs, as on a frozen database. The next process resumes the turns."""
    deadline = threading.Timer(LAST_SECOND, os._exit, [1])
    deadline.daemon = True
    deadline.start()
