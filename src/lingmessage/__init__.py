"""A mailbox of readable files, in which agents and people discuss, vote and decide."""

from lingbase import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lingmessage.mailbox import Mailbox, init_mailbox

__all__ = ["Mailbox", "__version__", "init_mailbox"]


def __getattr__(name: str) -> object:
    # On demand, so that `lingmessage --help` loads no mailbox.
    if name not in __all__:
        raise AttributeError(f"module 'lingmessage' has no attribute {name!r}")
    from lingmessage import mailbox

    return getattr(mailbox, name)
