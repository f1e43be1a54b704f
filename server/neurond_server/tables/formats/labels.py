"""The words that start notes and totals, as patterns that both Python and RE2 read."""

from collections.abc import Callable
from typing import Any

import numpy as np

NOTE = (
    r"\s*(?:[#*†‡]+ |\*+[A-Za-z]|[©※]|_{5,}$|[(\[]?\w[)\]] |page \d|copyright "
    r"|\(\d+ \w+ ?\w*\)$|\d+ rows? (?:selected|affected|in set)|end of (?:report|file|data)"
    r"|(?:generated|exported|printed|downloaded|last updated)(?: on | at | by | from |:)"
    r"|(?:(?:data )?sources?|(?:foot)?notes?|quelle|hinweis|fuente|fonte|nota|bron|источник|注|出典|资料来源)"
    " ?[0-9]? ?[:\uff1a\uff09])"
)
NOTE_MARK = "\x01"  # starts the first cell of a row that was too short or long to be data
TOTAL = (
    "(?:grand |sub[- ]?|sous[- ]|overall )?(?:totals?|totaal|totale)|total (?:général|general|geral)|totalt"
    "|sum|summe|somme|suma|summa|gesamt|insgesamt|(?:gesamt|zwischen)summe|(?:gesamt|teil)?ergebnis"
    "|razem|ogółem|celkem|összesen|yhteensä|toplam|итого?|всего"
    "|合計|合计|总计|総計|小計|小计|集計|汇总|합계|총계|소계"
)
# The labels of rows that sum up a table in other ways, and what each computes.
STATISTICS: dict[str, Callable[..., Any]] = {
    "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|media|média|medel|gemiddelde|średnia|průměr"
    "|ortalama|среднее|平均[値值]?|평균": np.nanmean,
    "median": np.nanmedian,
    "min|minimum": np.nanmin,
    "max|maximum": np.nanmax,
    "std|stdev|std dev|sd|standard deviation": np.nanstd,
    "count": lambda data, axis: np.isfinite(data).sum(axis),
}
STATISTIC = "|".join(STATISTICS)
# A cell that may label such a row. Only RE2 reads this one, and Unicode classes would be slow to compile.
_MARKS = "[[:punct:]\\s\xa0\u3000\uff1a]*"
LABEL = rf"(?i)^{_MARKS}(?:(?:{TOTAL}|{STATISTIC}|all|overall){_MARKS}$|(?:{TOTAL})[\s:(])"
LABEL += rf"|\s(?:{TOTAL}){_MARKS}$"
