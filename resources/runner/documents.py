"""Texts and chats as the engine reads them from a file."""

from typing import Any

from channel import Message, Refusal, first_line
from tokens import first_tokens


def chat_tokens(tokenizer: Any, messages: list[Message], **options: Any) -> list[int]:
    chat = tokenizer.apply_chat_template(messages, return_dict=True, **options)
    return list(chat["input_ids"])


def plain_text(document: Message) -> str:
    """For a model without a chat template."""
    if "text" in document:
        return str(document["text"])
    return "\n\n".join(message["content"] for message in document["messages"])


def tokens_of_documents(
    tokenizer: Any, start: list[int], documents: list[Message], count: int
) -> list[int]:
    """The first `count`. A document has `text` or `messages`, and in JSON its `place`."""
    tokens: list[int] = []
    for document in documents:
        if len(tokens) >= count:
            break
        if "messages" in document and tokenizer.chat_template:
            try:
                tools = document.get("tools")
                tokens += chat_tokens(tokenizer, document["messages"], tools=tools)
            except Exception as error:  # A template can raise anything.
                cause = f"the model's chat template refuses it: {first_line(error)}"
                raise Refusal("text", f"{document['place']}: {cause}") from error
            continue
        if tokens and tokenizer.eos_token_id not in (None, tokens[-1], *start):
            tokens.append(tokenizer.eos_token_id)
        tokens += start + first_tokens(tokenizer, plain_text(document), count - len(tokens))
    return tokens[:count]
