"""The reader's language, and the texts of Chainlit that the chat replaces."""

import re
from typing import Any, NamedTuple

from starlette.requests import HTTPConnection

from lingbase.phrases import English, Phrase, is_chinese, translate


class Words(NamedTuple):
    language: str = "en"
    has_details: bool = False
    """Whether the reader is also told what lies behind a failure, as an admin is."""

    def say(self, template: English, *values: object) -> str:
        return translate(Phrase(template, *values), self.language)


def words_for(request: HTTPConnection) -> Words:
    return Words("zh" if is_chinese(request.headers.get("accept-language")) else "en")


def stock_language(language: str) -> str:
    """Chainlit knows Chinese only as zh-CN and zh-TW, and would answer other tags in English."""
    if not is_chinese(language):
        return language
    return "zh-TW" if re.match("zh-(hant|tw|hk|mo)", language.lower()) else "zh-CN"


def reword(translation: dict[str, Any], words: Words) -> dict[str, Any]:
    """Chainlit's texts, changed where they do not fit: it asks for an e-mail address and "uses" agents."""
    login = translation["auth"]["login"]
    login["title"] = words.say("Sign in to Lingloom")
    login["form"]["email"] = {
        "label": words.say("User name"),
        "required": words.say("Enter your user name."),
        "placeholder": "",
    }
    # The form looks a failure up by the HTTP status text.
    login["errors"] |= {
        "Unauthorized": words.say("The name or the password is wrong."),
        "Forbidden": words.say("This account is disabled. Ask an admin."),
        "Too Many Requests": words.say("Too many wrong passwords. Try again in a minute."),
    }
    translation["chat"]["messages"]["status"] = {"using": "", "used": ""}
    translation["threadHistory"]["sidebar"]["empty"] = words.say("No chats found")
    dialog = translation["navigation"]["newChat"]["dialog"]
    dialog |= {
        "title": words.say("Start a new chat with this team?"),
        "description": words.say("This chat stays in your list, and you can come back to it."),
    }
    return translation
