"""The wording of messages: users' text made safe, and options as the caller spells them."""

from collections.abc import Iterator
from contextlib import contextmanager

FLAGS = {"layers": "layer"}  # where the names differ
_for_commands = False  # for the whole process, as worker threads raise errors too


@contextmanager
def as_commands_do() -> Iterator[None]:
    global _for_commands
    before, _for_commands = _for_commands, True
    try:
        yield
    finally:
        _for_commands = before


def either(in_python: str, in_a_command: str) -> str:
    return in_a_command if _for_commands else in_python


def option(name: str, value: object = ...) -> str:
    """Such as `skip=` or `--skip`, and `header=False` or `--no-header`."""
    flag = FLAGS.get(name, name).replace("_", "-")
    if value is ...:
        return either(f"{name}=", f"--{flag}")
    if isinstance(value, bool):
        return either(f"{name}={value}", f"--{'' if value else 'no-'}{flag}")
    return either(f"{name}={value!r}", f"--{flag} {value!r}")


def writing() -> str:
    """The way to write a sorted file."""
    return either("binsearch.write", "binsearch build")


def printable(text: str) -> str:
    """The text with control characters spelled out, fit for a terminal or a message."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def is_url(source: object) -> bool:
    scheme, mark, _ = source.partition("://") if isinstance(source, str) else ("", "", "")
    return bool(mark) and scheme.replace("+", "").isalnum()


def redacted(text: str) -> str:
    """Without the passwords of URLs, or their queries, which may hold tokens."""
    import re

    text = re.sub(r"(://[^/:\s]*):\S*@", r"\1@", text)
    text = re.sub(r"(?<![^\s'\"=/])([^/:\s'\"]+):(?![/\\])\S*@", r"\1@", text)  # with no scheme
    return re.sub(r"""(://[^?\s]*)\?[^\s'"]*[^\s'":;,.)]""", r"\1", text)
