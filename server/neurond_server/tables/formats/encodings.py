"""Chooses between Unicode and one code page. No other is ever guessed, since guesses go wrong."""

import math
import re

from neurond_server.tables.remarks import Remark
from nn_core.errors import InputError, listed, quoted

NAME_ENCODING = "name its encoding, as in --encoding cp1250 or --encoding gbk, or save it as UTF-8"

_ASSUMED = "The file was read as Windows-1252; if these words are garbled, name its encoding with --encoding"
_UNICODE = ("utf_8", "utf_16", "utf_32")
_WESTERN = "cp1252"
_MOST_CHAOS = 0.4  # charset_normalizer's measure of garbled text; Western tables score under 0.3
_ACCENTED_WORD = re.compile(r"[a-zA-Z]{0,20}(?:[^\x00-\x7f\s][a-zA-Z]{0,20}){1,20}")
# What the letters of other code pages look like in Windows-1252, where no Western language puts them.
_MISSPELLINGS = (
    r"[a-zà-ÿ][¿¯¼¾¥ŸŽ]|[Ÿ¿][a-z](?<!^¿.)|[¹³£¯ªº][a-zà-ÿ]{3}|[a-zà-ÿ][¹³ºª£][a-z]|[a-zà-ÿ]{4}[¹³]",  # signs
    r"ñ(?![aeiouáéíóú])|[èÈ][aeiouyáíý]|[ìù][a-z]|eò|[ie]æ$|^Œ[lmnrw]|œ[cæ]",  # Polish, Czech, Croatian
    r"[øìù].*[áíýšž]|[áíýšž].*[øìù]|^Pø[ei]|õ[rk]?$|õz|ã[cdlmnrtuz]",  # Czech, Hungarian, Romanian
    r"([^\x00-\x7f])(?!\1)([^\x00-\x7f])(?!\2)[À-ÿ]|^([¡-Þ])(?!\3)[¡-Þ]$|^[¤¨¯\xb4\xb8]",  # other scripts
)
_TURKISH_OR_BALTIC = "[ýþðÝÞÐ]"  # in a file with none of Icelandic's other letters
_MOST_MISSPELT = 0.2  # of the different accented words, since Western files have slips too


def find_encoding(head: bytes, code_page: str) -> tuple[str, tuple[Remark, ...]]:
    """The encoding of a file that starts so. With no `code_page` given, it must read well as Windows-1252."""
    from charset_normalizer import from_bytes

    # Tables are not prose, so how messy one looks must not rule out Unicode.
    options = [*_UNICODE, code_page or _WESTERN]
    matches = from_bytes(head, cp_isolation=options, threshold=math.inf, preemptive_behaviour=False)
    best = min(matches, key=lambda match: match.encoding not in _UNICODE, default=None)
    if best is None or (best.encoding == _WESTERN and best.chaos > _MOST_CHAOS):
        raise InputError(
            f"the file is neither text in UTF-8 or Windows-1252 nor a known format; {NAME_ENCODING}"
        )
    if code_page or best.encoding != _WESTERN:
        return best.encoding, ()
    words = list(dict.fromkeys(_ACCENTED_WORD.findall(str(best))))
    icelandic = any(re.search("[áíóúÁÍÓÚ]", word) for word in words)
    pattern = re.compile("|".join(_MISSPELLINGS if icelandic else (*_MISSPELLINGS, _TURKISH_OR_BALTIC)))
    if len(garbled := list(filter(pattern.search, words))) > _MOST_MISSPELT * len(words):
        raise InputError(
            f"the file is not UTF-8, and as Windows-1252 it has words like {listed(garbled, 3)}; "
            f"{NAME_ENCODING}. If those words are right, pass --encoding cp1252"
        )
    return _WESTERN, tuple(Remark(_ASSUMED, quoted(word)) for word in words[:5])
