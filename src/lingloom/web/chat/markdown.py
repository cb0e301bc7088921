"""Text on its way into Chainlit's Markdown renderer. The stored text is never changed."""

import re

from lingloom.web.chat import code_blocks

_JOINER = "\u2060"  # invisible, and keeps `![` from opening an image

# No body can hold its own opening mark, so the search stays linear.
# Groups are not possessive, which Debian 12's Python 3.11.2 gets wrong.
_SPECIAL = re.compile(
    r"""
    (?: ^ | (?=[`\\~hw$<:*!]) )  # most characters begin none of these, and are passed over at once
    (?:
      (?P<code> ``[^\n]{1,500}?`` | `[^`\n]+` )
    | \\\[ (?P<display> (?:(?!\\[\[\]]).)+ ) \\\]
    | \\\( (?P<inline> (?:(?!\\[()]).)+ ) \\\)
    | (?P<kept> \\[\\$:`~<] | ~~+ | (?:https?://|www\.)[^\s!)]++
              | \$\$[^$]++\$\$ | \$(?=\S)[^$\n]++(?<=\S)\$(?!\d) | \$[ ][^$\n]++(?<=[ ])\$(?![A-Za-z\d]) )
    | (?P<margin> ^[ \t>*+\d.-]*+ ) (?P<block> <(?=[A-Za-z/!?])(?![\w.+-]++[:@]) | ::++(?=\w) )
    | (?P<tag> <[A-Za-z][\w-]*+ (?:[ ]++[\w:-]++="[^"<>\n]*+")+ [ ]*+/?> )
    | (?P<misread> \$(?=[\w{(]) | (?<!:):(?=\w) | ~ | (?<=[A-Za-z\d)]) (?:\*(?=[A-Za-z\d]) | \*\*(?=\d)) )
    | (?P<image> (?<!!) !\[ (?=[^\[\]]*+\]\() )
    | !\[
    )
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def from_model(text: str) -> str:
    r"""Images become links, so that showing a reply fetches nothing. Code stays as it is.

    The renderer knows only dollar signs for formulas, where models also write \( \) and \[ \] and prices.
    It drops a word that follows a colon, taking it for a directive, and takes the tildes of ranges and the
    stars of products for emphasis. In what it takes for HTML, it would show our backslashes.
    """
    return "".join(_SPECIAL.sub(_rewrite, prose) + code for prose, code in code_blocks.split(text))


def from_stream(piece: str, previous: str) -> str:
    """Like `from_model` for a reply that is still arriving, as far as safety needs."""
    is_split = previous.endswith("!") and piece.startswith("[")
    return (_JOINER if is_split else "") + piece.replace("![", f"!{_JOINER}[")


def literal(text: str) -> str:
    """Plain text, to be shown as it is."""
    return re.sub(r"[\\`*\[\]<>$~|#&]|(?<![^\W_])_|:(?=\w)", r"\\\g<0>", text)


def _rewrite(found: re.Match[str]) -> str:
    if found["code"] or found["kept"] or found["tag"]:
        return found[0]
    if formula := found["display"] or found["inline"]:
        formula = formula.replace("![", "! [")
        if found["inline"]:
            return f"${formula.strip()}$"
        # Without any mathematics in it, this is a pair of escaped brackets.
        return f"$${formula}$$" if re.search(r"[\\^_=+\n]", formula) else f"\\[{formula}\\]"
    if marks := found["block"] or found["misread"]:
        return (found["margin"] or "") + "".join(f"\\{mark}" for mark in marks)
    return "[↗ " if found["image"] else f"!{_JOINER}["
