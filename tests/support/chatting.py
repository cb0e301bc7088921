"""Short ways to use the official `openai` client."""


def said(*texts):
    """Messages that alternate, the user's first."""
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def ask(client, *texts, model="solo", key=None, conversation=None, **options):
    headers = {"Idempotency-Key": key, "X-Lingloom-Conversation": conversation}
    options.setdefault("messages", said(*texts))
    given = {name: value for name, value in headers.items() if value}
    return client.chat.completions.create(model=model, extra_headers=given, **options)


def text_of(completion):
    return completion.choices[0].message.content


async def streamed_text(stream):
    return "".join([choice.delta.content or "" async for chunk in stream for choice in chunk.choices])


async def read_until(stream, text):
    """Leave the stream open once it has given this much."""
    heard = ""
    while heard != text:
        heard += (await anext(stream)).choices[0].delta.content or ""
