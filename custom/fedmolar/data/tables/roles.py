"""What a column is for, as far as its title shows. Nothing here looks at a cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_ID = "(id|no|nr|num|number|code|name)?"
_FILES = "image|(image|img|file)(path|name)|img|file|imagefile(name)?|path|fname"
_IMAGE_IDS = "imageid|imgid|radiograph"
_RATERS = (
    "rater|reader|observer|annotator|coder|examiner|judge|dentist|doctor|reviewer|grader|labell?er|assessor"
    "|evaluator|radiologist|clinician|surgeon|expert"
)

# Titles that are read as a role, without spaces or punctuation. An earlier pattern wins over a later one.
_OTHER_TITLES = {
    "image": (_FILES, _IMAGE_IDS, "idcode|id"),
    "case": ("caseid", _FILES, _IMAGE_IDS, "(item|sample)(id)?", "id"),
    "label": (
        "labels|class(name)?|target|y|ytrue|(ground)?truth|gt|true(label|class)|actual|observed|obs|outcome|diagnosis"
        "|reference",
    ),
    "patient": (
        rf"(patient|patienten|paciente|paziente|subject|subj|participant|person|pat){_ID}|pt?id|mrn|usubjid"
        "|id(patient|paciente|subject)",
    ),
    "model": ("modelname|method|algorithm|classifier|network|architecture|arm", "variable"),
    "logit": ("logits|logodds",),
    "score": (
        "scores|probs?|proba|probability|y(prob|proba|score)|predprob|predictedprobability|probpositive|p|risk",
        "preds?|predictions?|ypred|yhat|output|value",
    ),
    "rater": (f"({_RATERS})(id|name)?", "variable"),
    "rating": ("grade|score|label|class|category|classification|result|answer|response|choice", "value"),
}
# Titles that may mean a role or something else, so the user must say.
_OPEN_TITLES = {
    "site": rf".*(site|cent(er|re)|clinic|hospital){_ID}|(clini[cq]ue|klinik|hospital).*|redcapdataaccessgroup"
    rf"|(institution|institute|facility|practice|client|location|zentrum|centro|standort|praxis){_ID}"
    "|datasource|origin|dataset|krankenhaus|ziekenhuis|sygehus|h[oô]pital|ospedale",
    "split": "(sub)?set|.+split|split.+|partition|(is|in)?(train(ing)?|val|validation|test|holdout)(set|data|flag)?",
    "exclude": "(is|to)?(exclu.*|drop(ped)?|skip|omit|ignored?|removed?|deleted?|discard(ed)?|reject(ed)?|withdrawn)",
    "include": "(is|to)?(inclu.*|filter|keep|used?|usable|eligible)",
    "patient": rf".*(patient|subject).*|(study|exam|accession|individual|record|radiograph|pano(ramic)?|opg){_ID}",
}
# Titles of columns that are neither a rater nor a model.
_KINDS = {
    "part": rf"(tooth|teeth|fdi|molar|zahn|side|seite|eye|leftright|laterality|quadrant){_ID}|toothfdi|fditooth",
    "description": r"age(years|group|at.*)?|sex|gender|bmi|weight|height|width|year|device|scanner|.*date|time(stamp)?"
    r"|notes?|comments?|remarks?|split|fold|seed|batch|session|threshold|loss|total|sum|count|mean|average|median|mode"
    r"|majority(vote)?|consensus|(dis)?agree(ment)?|diff(erence)?|correct|match|all|avg|sd|std(ev)?"
    r"|minimum|maximum|nraters|(image)?quality|difficulty|entropy|uncertainty|jaw|group|cohort|round|visit|order",
    # How R, pandas, Stata and people title the row numbers. `read_table` calls an untitled column `column N`.
    "counter": r"column1|unnamed\d+|index|idx|level0|row(id|names?|number)?|rn|n[or]?|x1?|v1|",
    "reference": "reference(standard)?|gold(standard)?|(ground)?truth|gt|(true)?label|adjudicated|final.*|max|min",
    "count": r"freq(uency)?|counts?|weight",
}
# Words that, anywhere in a title, mark a column as computed from others or added by a program.
_BOOKKEEPING = re.compile(
    r"(?<![a-z])(total|sum|diff(erence)?|delta|(dis)?agree(ment)?|same|merge|complete|redcap|primary(first|last)"
    r"|loss|errors?|resid(uals?)?|[zs]?re_\d|res_\d)(?![a-z])"
)


def column_key(title: str) -> str:
    """Return a `title` as it is matched: in lower case, with no stray spaces."""
    return " ".join(unicodedata.normalize("NFC", title).split()).lower()


def bare_title(title: str) -> str:
    """Return `patientid` for the `title` Patient ID, patient_id or R's Patient.ID."""
    # R spells a byte-order mark that it has misread like this, and gives an untitled column the title `...1`.
    title = re.sub(r"^(ï\.\.|x\.u\.feff\.|\.\.\.\d+$)", "", unicodedata.normalize("NFKC", title).lower())
    return re.sub(r"[\W_]+", "", title)


def has_role(title: str, role: str) -> bool:
    """Return whether `title` is the name of `role`, or one of its other titles."""
    patterns = (role, *_OTHER_TITLES.get(role, ()), _KINDS.get(role, role))
    return re.fullmatch("|".join(patterns), bare_title(title)) is not None


def likeliest_columns(titles: Iterable[str], role: str) -> list[str]:
    """Return those of the `titles` that suggest `role` most strongly. Several are equally likely."""
    bare = {title: bare_title(title) for title in titles}
    ranks = (role, *_OTHER_TITLES.get(role, ()))
    return next(filter(None, ([title for title in bare if re.fullmatch(rank, bare[title])] for rank in ranks)), [])


def may_have_role(title: str, role: str) -> bool:
    """Return whether `title` leaves it open that its column has this `role`, as `clinic` does for the site."""
    return re.fullmatch(_OPEN_TITLES.get(role, role), bare_title(title)) is not None


def names_a_rater(title: str) -> bool:
    """Return whether `title` is like `rater`, `Reader 2` or `dentist_anna`."""
    return re.match(_RATERS, bare_title(title)) is not None


def describes_case(title: str) -> bool:
    """Return whether `title` is known as that of neither a rater nor a model."""
    known = any(has_role(title, role) for role in ("case", "patient", "part", "description", "counter"))
    return known or any(may_have_role(title, role) for role in ("site", "patient", "exclude", "include"))


def is_computed(title: str) -> bool:
    """Return whether `title` is like `total_score`, `abs diff`, Stata's `_merge` or REDCap's `form_complete`."""
    return _BOOKKEEPING.search(title.lower()) is not None
