"""Chooses between Unicode and one code page. No other is ever guessed, since guesses go wrong."""

import codecs
import re
from contextlib import suppress

from neurond_server.tables.remarks import Remark
from nn_core.errors import InputError, listed, quoted

NAME_ENCODING = "name its encoding, as in --encoding cp1250 or --encoding gbk, or save it as UTF-8"

_ASSUMED = "The file was read as Windows-1252; if these words are garbled, name its encoding with --encoding"
_WESTERN = "cp1252"
_CODE_PAGES = [*(f"cp{page}" for page in (*range(1250, 1258), 932, 949)), "gb18030", "big5", "mac_roman"]
# Plain letters and the signs in m³ or £5 say nothing of a language. Before a letter, ³ may be a Polish ł.
_TELLING = re.compile("[^a-zA-Z€£¥°²³µ\xd7÷±§©®™ºª«»\u2018\u2019“”\u2013—…•\xa0]|³[a-z]".encode(_WESTERN))
# A few words give chardet too little to go on. These are accents in the places where Western languages put
# them, and where the letters that other code pages have for the same bytes seldom stand.
_USUAL_ACCENT = re.compile(
    "[áéíóúäöüßôåÁÉÍÓÚÄÖÜÅšžŠŽ]|[aeiou]ë|[aeou]ï(?!u)|ç[aou]|ç$|ñ[aeiouáéíóú]|ã[oe]|õe|à|[èìòù]$"
    "|è[cdfgmqrsvz]|ò[dlmnrstv]|[øØ]([bdgj-nprstvy]|er)"
)
_LEAST_ODDS = 0.5  # of the Western reading against the best; a few Western words often lose by less


def find_encoding(head: bytes, code_page: str) -> tuple[str, tuple[Remark, ...]]:
    """The encoding of a file that starts so. With no `code_page` given, it must read well as Windows-1252."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf_32", ()
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16", ()
    with suppress(UnicodeError):
        head.decode()
        return "utf_8", ()
    if code_page:
        return code_page, ()
    words = dict.fromkeys(re.findall(rb"[a-zA-Z\x80-\xff]+", head))
    if not (sample := b" ".join(filter(_TELLING.search, words))):
        return _WESTERN, ()
    western = sample.decode(_WESTERN, "replace")
    if not (all(map(_is_spelled_western, western.split())) or _is_likely(sample, western)):
        raise InputError(
            f"the file is not UTF-8, and may not be Windows-1252, which gives {listed(western.split(), 3)}; "
            f"{NAME_ENCODING}. If those words are right, pass --encoding cp1252"
        )
    return _WESTERN, tuple(Remark(_ASSUMED, quoted(word)) for word in western.split()[:5])


def _is_spelled_western(word: str) -> bool:
    """Whether it is mostly plain letters, with no accent in an unusual place."""
    return 2 * sum(map(str.isascii, word)) > len(word) and _USUAL_ACCENT.sub("", word).isascii()


def _is_likely(sample: bytes, reading: str) -> bool:
    import chardet

    if max(map(len, sample.split())) == 1:  # a lone letter could be in any alphabet
        return False
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES)
    odds = [g["confidence"] for g in guesses if sample.decode(g["encoding"] or "ascii", "replace") == reading]
    return bool(max(odds, default=-1) >= _LEAST_ODDS * guesses[0]["confidence"])
