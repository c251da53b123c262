"""What the names of tables and columns suggest, under the usual habits of naming."""

import re
from collections.abc import Collection
from itertools import takewhile

_ID_END = re.compile(r"(uuid|guid|id|key|code|number|num|no|nr|ref|fk|pk|sk)+$")
_ID_START = re.compile(r"(id|fk|pk|ref|key|cod)[\W_]+")
_NO_ID = re.compile(
    r".*(paid|valid|void|grid|acid|liquid|solid|hybrid|rapid|humid|fluid|android|covid|turkey"
    r"|hockey|piano|casino|task|risk|desk|disk|mask|kiosk|maximum|minimum)|[abklm]id|ask"
)
_ROLE = re.compile(r".+(by|to|via)")
_GENERIC = re.compile(r"(row|uu|gu|[uo])?(id|key|pk)|code|no|nr|num|number|name|index")
_OWN_KIND = re.compile(
    r".*(parent|reportsto|manager|mgr|boss|supervisor|replyto|referr|previous|mentor|sponsor).*"
)
_ATTRIBUTE = re.compile(
    r".*(city|town|country|state|region|province|county|district|street|address|zip|postal|post"
    r"|phone|fax|status|type|kind|category|gender|sex|colou?r|currency|language|title|description"
    r"|comment|note|text|label|tag|reason|method|channel|source|brand|model|year|month|day|line"
    r"|page|seq|sequence|version|error)|(first|last|middle|given|family|sur)name"
)
_TABLE_WORDS = {
    *("raw", "stg", "src", "tbl", "tb", "t", "dim", "fact", "fct", "d", "f", "lu", "lkp", "ref"),
    *("table", "dataset", "data", "export", "list", "master", "info", "public", "dbo"),
}
_GLUED = re.compile(r"^(tbl|dim|fact)|(table|data|list|master)$")
_SINGULARS = (("ies$", "y"), ("es$", ""), ("s$", ""), ("people$", "person"), ("children$", "child"))
_SYNONYMS = (
    "user customer client buyer member account person patient subscriber shopper owner author",
    "employee staff rep manager agent salesperson seller worker person user technician",
    "product item article sku good part",
    "movie film title",
    "order purchase sale invoice transaction",
    "store shop branch outlet",
    "supplier vendor seller",
)
_SIDE = re.compile(r"^(home|away|from|to|source|target|src|dst|origin|dest)(?=...)|\d$")
_SHORTEST = 3  # letters of an abbreviation


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def is_generic(column: str) -> bool:
    """Whether any table might call its key so."""
    return bool(_GENERIC.fullmatch(bare(column)))


def is_id(column: str) -> bool:
    name = bare(column)
    return bool(_ID_START.match(column) or (_ID_END.search(name) and not _NO_ID.fullmatch(name)))


def is_reference(column: str) -> bool:
    return is_id(column) or bool(_ROLE.fullmatch(bare(column)))


def subject(column: str) -> str:
    """``customer``, from ``customer_id``, ``CustomerNo`` or ``fk_customer``."""
    if start := _ID_START.match(column):
        column = column[start.end() :]
    words = re.split(r"[\W_]+", column)
    if len(words) > 1 and _ID_END.fullmatch(words[-1]):
        return subject("_".join(words[:-1])) if is_id("_".join(words[:-1])) else "".join(words[:-1])
    if not is_id(column):
        return bare(column)
    return re.sub(r"(uuid|guid|id|key|code|number|num|no|nr|ref|fk|pk|sk)$", "", bare(column))


def is_attribute(column: str) -> bool:
    """Whether it describes a row, as a city does, and identifies nothing."""
    return bool(_ATTRIBUTE.fullmatch(subject(column)))


def is_own_kind(column: str) -> bool:
    """Whether it names another row of its own table, as a manager does."""
    return bool(_OWN_KIND.fullmatch(bare(column)))


def _singulars(name: str) -> set[str]:
    return {name, *(re.sub(plural, singular, name) for plural, singular in _SINGULARS)} - {""}


def _shared_start(names: Collection[str]) -> int:
    """How many first letters they all have."""
    letters = zip(*names, strict=False)
    return len(list(takewhile(lambda each: len(set(each)) == 1, letters)))


def _without_shared(each: list[list[str]]) -> list[list[str]]:
    """Without the leading words that all have."""
    while len(each) > 1 and all(len(words) > 1 and words[0] == each[0][0] for words in each):
        each = [words[1:] for words in each]
    return each


def row_names(tables: Collection[str]) -> dict[str, set[str]]:
    """For each table, what one of its rows may be called."""
    each = _without_shared([re.split(r"[\W_]+", table) for table in tables])
    each = [words[::-1] for words in _without_shared([words[::-1] for words in each])]
    glued = _shared_start(tables) if len(tables) > 2 else 0
    found = {}
    for table, words in zip(tables, each, strict=True):
        telling = "".join(w for w in words if w not in _TABLE_WORDS and not w.isdigit())
        forms = {bare(table), telling, _GLUED.sub("", telling), bare(table[glued:])}
        found[table] = set().union(*map(_singulars, forms))
    return found


def without_prefix(columns: Collection[str]) -> dict[str, str]:
    """``o_custkey`` as ``custkey``, where all of a table's columns start alike."""
    starts = {(re.match(r"[a-z]{1,4}_(?=.)", name) or [""])[0] for name in columns}
    prefix = starts.pop() if len(starts) == 1 and len(columns) > 2 else ""
    return {name: name.removeprefix(prefix) for name in columns}


def _abbreviates(short: str, long: str) -> bool:
    if len(short) < _SHORTEST or short[0] != long[0]:
        return False
    return long.startswith(short) or bool(len(short) <= 4 and re.match(".*".join(short), long))


def _meanings(name: str) -> set[int]:
    return {k for k, words in enumerate(_SYNONYMS) if name.endswith(tuple(words.split()))}


def likeness(column: str, rows: Collection[str]) -> float:
    """How surely a column is named for such rows: 1 at best, and below 0 if for other things."""
    own = subject(column)
    if not own:
        return 0.0
    forms = _singulars(own) | {own.removeprefix("id"), own.rstrip("0123456789")}
    if forms & {*rows}:
        return 1.0
    long = [row for row in rows if len(row) >= _SHORTEST]
    if any(form.endswith(row) for form in forms for row in long):
        return 0.8
    if any(_abbreviates(own, row) or (len(own) > _SHORTEST and row.endswith(own)) for row in long):
        return 0.6
    here, there = _meanings(own), set().union(*map(_meanings, rows))
    if here & there or any(_shared_start([own, row]) > _SHORTEST for row in long):
        return 0.5
    return -0.5 if here and there else 0.0


def is_actor(column: str) -> bool:
    """Whether it is named for someone or something that recurs, as ``user`` or ``sku`` is."""
    return any(bare(column) in words.split() for words in _SYNONYMS[:3])


def are_one_kind(first: str, second: str) -> bool:
    """Of two subjects, such as ``customer`` and ``cust``, or ``hometeam`` and ``awayteam``."""
    first, second = (_SIDE.sub("", name) for name in (first, second))
    shared = _meanings(first) & _meanings(second)
    return first == second or bool(shared) or likeness(first, [second]) >= 0.6
