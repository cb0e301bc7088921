"""From a question to a verified result: a shop moves its nightly backup, and tells its staff.

    python examples/backup_story.py FOLDER [--trial]

The mailbox and the workdir are made in FOLDER. Kill it at any point and run it again: it goes on from there.
"""

import argparse
import asyncio
from pathlib import Path

import lll
from lingloom import Loom, Refusal
from lingmessage import Mailbox

TOPIC = "Should we move the nightly backup from 18:00 to 03:00?"
BACKGROUND = (
    "The backup slows the shop down while customers are ordering. "
    "At 03:00 the shop is almost idle, but nobody is awake if the backup fails."
)
TICKET = "CHG-1042"

# The owner's own task. It takes the ticket from its brief, which holds the thread's new mail.
PUBLISH = {
    "id": "publish",
    "title": "Publish the notice",
    "goal": "Put the team's answers and the change ticket in notice.md.",
    "cwd": ".",
    "command": """grep -Eo 'CHG-[0-9]+' "$LLL_PROMPT_FILE" > notice.md
        awk 1 internal/agents/*/answer.md >> notice.md""",
    "verify_cmd": "grep -Eq '^CHG-[0-9]+$' notice.md || { echo 'The notice has no ticket.'; exit 1; }",
    "max_attempts": 1,
}


async def decide_and_plan(mailbox, folder, trial):
    async with Loom() as loom:
        stage("discuss")
        mailbox.join("owner")
        held = await loom.discuss(
            TOPIC,
            body=BACKGROUND,
            initiator="owner",
            participants=["lingxi", "zhibridge", "lingyang"],
            rounds=1,
            mailbox=mailbox,
            trial=trial,
            key="backup",
        )
        if not held.consensus_reached:
            mailbox.decide(held.thread_id, "owner", "We will move the backup to 03:00.", key="overrule")

        stage("plan")
        # Nobody reads the proposals in this story, so it lets the model propose no commands.
        return await loom.plan(
            held.thread_id,
            workdir=folder / "work",
            teams=["auction"],
            max_tasks=2,
            commands=False,
            mailbox=mailbox,
            trial=trial,
        )


def approve(workdir, plan):
    lll.approve_tasks(workdir)
    if all(task["id"] != PUBLISH["id"] for task in lll.list_tasks(workdir)):
        lll.add_tasks(workdir, [PUBLISH | {"depends_on": [task["id"] for task in plan.tasks]}])


def mend(workdir, plan, mailbox):
    """The thread has heard that the check failed. The owner answers there, and has the task tried again."""
    mailbox.reply(plan.thread_id, "owner", "all", "", f"The change ticket is {TICKET}.", key="ticket")
    lll.retry_tasks(workdir, failed=True)
    lll.Runner(workdir).drain()


def close_out(workdir):
    """The owner did none of the work, and so may give the verdict."""
    notice = Path(workdir.root, "notice.md")
    if notice.exists() and TICKET in notice.read_text() and lll.read_validation(workdir)["verdict"] != "PASS":
        lll.set_validation(workdir, verdict="PASS", validator="owner", evidence=[str(notice)])
    return lll.closeout(workdir, write_report=True)


def stage(name):
    print(f"== {name}", flush=True)


def main(folder, trial):
    mailbox = Mailbox(folder / "mail")
    plan = asyncio.run(decide_and_plan(mailbox, folder, trial))
    workdir = lll.Workdir(plan.workdir)
    stage("approve")
    approve(workdir, plan)
    stage("work")
    lll.Runner(workdir).drain()
    stage("mend")
    mend(workdir, plan, mailbox)
    stage("close")
    report = close_out(workdir)
    stage("thread")
    for message in mailbox.read(plan.thread_id):
        print(f"\n{message.sender}: {message.subject}\n  " + "\n  ".join(message.body.splitlines()))
    return "\n".join(report["blocking"]) or None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trial", action="store_true", help="use the small built-in model")
    try:
        raise SystemExit(main(**vars(parser.parse_args())))
    except Refusal as refusal:
        raise SystemExit(refusal.message) from None
