"""Refusals and problems in Chinese. The API and JSON replies stay English, so they are translated here."""

from __future__ import annotations

import re

# Each `{}` is a value, kept as it is. A sentence that is not here stays English.
SENTENCES = {
    "Discussion {} cannot be imported.": "第 {0} 个讨论无法导入。",
    "{} is not a member of this mailbox.": "{0} 不是本邮箱的成员。",
    "Did you mean {}?": "是不是 {0}？",
    "See 'lingmessage members', or add it with 'join'.": "用 'lingmessage members' 查看，或用 'join' 加入。",
    "'all' is the broadcast address.": "'all' 是广播地址。",
    "Give the name of one member.": "请指定一位成员。",
    "Choose another name.": "请换一个名称。",
    "{} is not a valid member name.": "{0} 不能作成员名。",
    "Use 1 to 80 of a-z, 0-9, _ and -, starting with a letter.": "限 80 个 a-z0-9_-，以字母开头。",
    "{} is not a valid channel name.": "{0} 不能作频道名。",
    "Use 1 to 80 letters, digits, '_', '.' and '-'.": "请用 1 至 80 个文字、数字、'_'、'.' 或 '-'。",
    "{} is not a thread id.": "{0} 不是讨论串编号。",
    "{} is not a message id.": "{0} 不是消息编号。",
    "Copy one from 'list' or 'read'.": "请从 'list' 或 'read' 的输出中复制。",
    "There is no thread {} in {}.": "{1} 中没有讨论串 {0}。",
    "There is no message {} in this mailbox.": "本邮箱中没有消息 {0}。",
    "Copy its id from 'inbox' or 'read'.": "请从 'inbox' 或 'read' 的输出中复制编号。",
    "{} threads have a message {}.": "{0} 个讨论串都有消息 {1}。",
    "Put the thread first, as in {}.": "请在前面加上讨论串，如 {0}。",
    "Thread {} has no message {} to reply to.": "讨论串 {0} 中没有可回复的消息 {1}。",
    "Thread {} is closed.": "讨论串 {0} 已关闭。",
    "Start a new one with 'send'.": "请用 'send' 另起一个。",
    "Thread {} is frozen.": "讨论串 {0} 已冻结。",
    "Use 'thaw' to go on with it.": "用 'thaw' 解冻后可继续。",
    "Thread {} is {}, not frozen.": "讨论串 {0} 的状态是 {1}，并未冻结。",
    "There is nothing to thaw.": "无需解冻。",
    "Message {} is of type {}, not a proposal.": "消息 {0} 的类型是 {1}，不是提案。",
    "Give the id that 'propose' printed.": "请使用 'propose' 输出的编号。",
    "The proposal is empty.": "提案是空的。",
    "Say in its body what is to be voted on.": "请在正文中写明表决事项。",
    "The {} is over the limit of {} characters.": "{0} 超过了 {1} 个字符的上限。",
    "Shorten it.": "请缩短。",
    "{} is over the limit of {} MB.": "{0} 超过了 {1} MB 的上限。",
    "Make it smaller.": "请缩小。",
    "The search text has {} words.": "搜索内容有 {0} 个词。",
    "Give 1 to {}.": "请给出 1 至 {0} 个。",
    "Cannot wait for {} seconds.": "无法等待 {0} 秒。",
    "Give zero or more.": "请给出不小于零的数。",
    "Signatures need a secret key.": "签名需要密钥。",
    "Set {}, or put one in {}.": "请设置 {0}，或把密钥写入 {1}。",
    "A 'verified' message needs a signature.": "'verified' 消息必须带签名。",
    "Pass sign=True, or post() it with the result of sign_message().": "请加 --sign。",
    "{} message(s) failed the check.": "{0} 条消息未通过验证。",
    "Do not trust them.": "请勿采信。",
    "{} fails its signature.": "{0} 的签名无效。",
    "It was altered, or signed with another key.": "它被改动过，或是用别的密钥签的名。",
    "{} has been locked for {} seconds.": "{0} 已被锁定 {1} 秒。",
    "Look for a suspended process, then try again.": "请检查是否有挂起的进程，然后重试。",
    "{} is not UTF-8 text (byte {}).": "{0} 不是 UTF-8 文本（第 {1} 字节）。",
    "Save it as UTF-8.": "请另存为 UTF-8。",
    "{} is not valid JSON: {}.": "{0} 不是有效的 JSON：{1}。",
    "{} is not valid JSON.": "{0} 不是有效的 JSON。",
    "{} is not a JSON object.": "{0} 不是 JSON 对象。",
    "{} is a symbolic link, so it is not read.": "{0} 是符号链接，不予读取。",
    "{} is not a regular file, so it is not read.": "{0} 不是普通文件，不予读取。",
    "Thread {} takes no mail while part of it is a link.": "讨论串 {0} 中有文件是链接，暂不接收消息。",
    "Put a copy there, or remove it.": "请换成副本，或将其移除。",
    "Mend the file.": "请修正该文件。",
    "{} is not mail of this thread.": "{0} 不是本讨论串的消息。",
    "A message needs text in {}.": "消息的 {0} 必须是文本。",
    "It belongs to thread {}.": "它属于讨论串 {0}。",
    "It has the same id as {}.": "它与 {0} 的编号相同。",
    "Its id or its name is not a plain file name.": "它的编号或名称不是普通的文件名。",
    "{} is not a LingYi discussion.": "{0} 不是灵依的讨论。",
    "Expected an object with 'messages', or an array of them.": "应为带 'messages' 的对象或其数组。",
    "A discussion is an object with a 'messages' array.": "讨论应为带 'messages' 数组的对象。",
    "Message {} is not an object with 'content'.": "第 {0} 条消息不是带 'content' 的对象。",
    "In {}, either number could be the month.": "{0} 中分不清月和日。",
    "Write dates as YYYY-MM-DD.": "请把日期写成 YYYY-MM-DD。",
    "The mailbox has {} problem(s).": "邮箱有 {0} 个问题。",
    "Each says what to do.": "请按各条提示处理。",
    "There is no mailbox at {}.": "{0} 处没有邮箱。",
    "Check the path.": "请检查路径。",
    "Check the path, its permissions and the free space.": "请检查路径、权限和剩余空间。",
    "{} has {} message(s) with no source type.": "{0} 中有 {1} 条消息没有来源类型。",
    "{} has no readable thread.json.": "{0} 中没有可读的 thread.json。",
    "{} is left from a write that did not finish.": "{0} 是未完成的写入留下的。",
    "Give either message ids or --all.": "请给出消息编号或 --all，二者择一。",
    "Give the text to look for.": "请给出要搜索的内容。",
    "--recipients names nobody.": "--recipients 没有指定任何人。",
    "Give members, separated by commas, or 'all'.": "请给出成员（以逗号分隔）或 'all'。",
    "See {}.": "参见 {0}。",
    "Run {}.": "请运行 {0}。",
}


def translate(message: str) -> str:
    if (cause := message.removeprefix("Skipped: ")) != message:
        return f"已跳过：{translate(cause)}"
    return "".join(map(_sentence, re.split(r"(?<=[.?]) (?=[A-Z'/])", message))).rstrip()


def _sentence(english: str) -> str:
    for template, chinese in SENTENCES.items():
        if found := re.fullmatch("(.+?)".join(map(re.escape, template.split("{}"))), english):
            return chinese.format(*found.groups())
    return f"{english} "
