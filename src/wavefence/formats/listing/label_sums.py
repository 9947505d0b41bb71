"""What an operand that is written with labels comes to."""

import re
from typing import Final

from wavefence.formats.listing.linear import NOWHERE, Listing
from wavefence.isa.arithmetic import WORD

_TOKEN: Final = r'"[^"]*"[\w@]*|[\w.$@]+|\S'
_RELATIVE: Final = r"((gotpc)?rel(32|64)?(@lo)?)?"  # what may follow a label's `@`


def label_sum(text: str, listing: Listing, position: int) -> int:
    """The low half of a sum of labels and numbers, as the assembler would encode it here; or NOWHERE."""
    here = listing.address_of(position)
    total = labels = 0
    signs = [1]  # of each open parenthesis
    sign = 1
    text = re.sub(r"&(4294967295|0x[fF]{8})$", "", text)
    for token in re.findall(_TOKEN, text):
        if token in "+-":
            sign = -sign if token == "-" else sign
            continue
        if token == "(":
            signs.append(sign * signs[-1])
        elif token == ")" and len(signs) > 1:
            signs.pop()
        elif re.fullmatch(r"0x[0-9a-fA-F]+|0|[1-9][0-9]{0,19}", token):
            total += sign * signs[-1] * int(token, 0)
        else:
            name, _, variant = token.partition("@")
            if not re.fullmatch(r'".*"|[\w.$]+', name) or not re.fullmatch(_RELATIVE, variant):
                return NOWHERE
            name = name.strip('"') + ("@got" if variant.startswith("got") else "")
            total += sign * signs[-1] * (here if name == "." else listing.label_address(name))
            labels += sign * signs[-1]
        sign = 1
    # What is not a difference of labels is taken from the literal's own address.
    return (total - labels * (here + 4)) & WORD if labels in (0, 1) else NOWHERE
