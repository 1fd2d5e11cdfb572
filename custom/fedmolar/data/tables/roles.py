"""What a column is for, as far as its title shows. Nothing here looks at a cell."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_FILES = "image img imagepath imgpath filepath file filename imagename imagefile imagefilename imgname path fname"
_IMAGE_IDS = "imageid imgid radiograph"
_LABELS = (
    "labels class classname target y ytrue truth groundtruth gt truelabel trueclass actual observed obs outcome "
    "diagnosis reference overlap"
)
_SCORES = "scores prob probs proba probability yprob yproba yscore predprob predictedprobability probpositive p risk"
_RATERS = (
    "rater reader observer annotator coder examiner judge dentist doctor reviewer grader labeller labeler assessor "
    "evaluator radiologist clinician surgeon expert"
)
_ID = "(id|no|nr|num|number|code|name)?"

# Other titles for each role, without spaces or punctuation, the likeliest first.
OTHER_TITLES = {
    role: tuple(titles.split())
    for role, titles in {
        "image": f"{_FILES} {_IMAGE_IDS} idcode id",
        "label": _LABELS,
        "case": f"case caseid {_FILES} {_IMAGE_IDS} item itemid sample sampleid id",
        "model": "modelname method algorithm classifier network architecture arm",
        "split": "set subset dataset datasplit partition phase stage",
        "logit": "logits logodds",
        "score": f"{_SCORES} pred preds prediction predictions ypred yhat output value",
        "rater": " ".join(f"{word} {word}id {word}name" for word in _RATERS.split()),
        "melted": "variable name",  # The raters or models, as pandas and R title them when they make a table long.
        "rating": "rating grade score label class category classification value result answer response choice",
        "reference": "reference referencestandard gold goldstandard truth groundtruth gt label final adjudicated "
        "finalgrade finalrating finallabel finalscore finaldecision truelabel max min",
    }.items()
}
_PATTERNS = {
    "patient": rf"(patient|patienten|paciente|paziente|subject|subj|participant|person|pat){_ID}|pt?id|mrn|usubjid"
    "|id(patient|paciente|subject)",
    "site": rf"(study|clinical|source)?(site|cent(er|re)|clinic|klinik|hospital|institution|institute|facility|practice"
    rf"|client|location|zentrum|centro|standort){_ID}|redcapdataaccessgroup",
    # Titles that are less sure to mean the site. They only ever lead to a warning.
    "origin": r".*(site|cent(er|re)|clinic|hospital)(id|name|label)?|(clini[cq]|klini|hospital|site).*|(data)?source"
    r"|origin|dataset|cohort|country|city|dept|department|krankenhaus|ziekenhuis|sygehus|h[oô]pital|ospedale"
    rf"|(region|office|node|partner|domain|praxis|(data)?provider){_ID}",
    # Titles under which several cases of one person may share a value. They too only ever lead to a warning.
    "owner": r".+(id|nr|no|number)|radiograph|pano(ramic)?|opg|accession|individual|study|exam",
    # Columns of yes and no by which a script or a statistics package chose rows.
    "flag": r"(is|in)?(train(ing)?|val(id|idation)?|test|holdout)(set|data|flag)?|(ex|in)cluded?|filter|drop|keep",
    "tooth": rf"(tooth|teeth|fdi|molar|zahn|side|seite|leftright|laterality|quadrant){_ID}|toothfdi|fditooth",
    # Columns that describe a case, or sum up other columns.
    "description": r"age(years|group|at.*)?|sex|gender|bmi|weight|height|width|year|device|scanner|.*date|time(stamp)?"
    r"|notes?|comments?|remarks?|split|fold|seed|batch|session|threshold|loss|total|sum|count|mean|average|median|mode"
    r"|majority(vote)?|consensus|(dis)?agree(ment)?|diff(erence)?|correct|filter|match|all|avg|sd|std(ev)?"
    r"|minimum|maximum|nraters|(image)?quality|difficulty|entropy|uncertainty|jaw|group|cohort|round|visit|order",
    # How R, pandas, Stata and people title the row numbers. `read_table` calls an untitled column `column N`.
    "counter": r"column1|unnamed\d+|index|idx|level0|row(id|names?|number)?|rn|n[or]?|x1?|v1|",
    "count": r"freq(uency)?|counts?|n|weight",
}
# Words that, anywhere in a title, mark a column as computed from others or added by a program.
_BOOKKEEPING = re.compile(
    r"(?<![a-z])(total|sum|diff(erence)?|delta|(dis)?agree(ment)?|same|merge|complete|redcap|primary(first|last)"
    r"|loss|errors?|resid(uals?)?|[zs]?re_\d|res_\d)(?![a-z])"
)
# Such words as may be part of a model's name, or be its score, but are no rater's.
_ABOUT_RATINGS = re.compile(r"(?<![a-z])(mean|average|avg|median|majority|consensus|confidence|certainty)(?![a-z])")


def column_key(title: str) -> str:
    """A header as it is matched: lower case, with no stray spaces."""
    return " ".join(title.split()).lower()


def bare_title(title: str) -> str:
    """`patientid` for `Patient ID`, `patient_id` or R's `Patient.ID`."""
    # R spells a byte-order mark that it has misread like this, and gives an untitled column the title `...1`.
    title = re.sub(r"^(ï\.\.|x\.u\.feff\.|\.\.\.\d+$)", "", unicodedata.normalize("NFKC", title).lower())
    return re.sub(r"[\W_]+", "", title)


def has_role(title: str, role: str) -> bool:
    """Whether a title suggests the role, be it the role's own name or another."""
    bare = bare_title(title)
    if role in _PATTERNS:
        return re.fullmatch(_PATTERNS[role], bare) is not None
    return bare == role or bare in OTHER_TITLES[role]


def likely_columns(titles: Iterable[str], role: str) -> list[str]:
    """The titles that suggest a role, the likeliest first."""
    order = {title: place for place, title in enumerate(OTHER_TITLES.get(role, ()))}
    found = [title for title in titles if has_role(title, role)]
    return sorted(found, key=lambda title: order.get(bare_title(title), -1))


def names_a_rater(title: str) -> bool:
    """Whether a title is like `rater`, `Reader 2` or `dentist_anna`."""
    return bare_title(title).startswith(tuple(_RATERS.split()))


def describes_case(title: str) -> bool:
    """Whether a title is known as that of neither a rater nor a model."""
    return any(has_role(title, role) for role in ("case", "patient", "site", "tooth", "description"))


def is_computed(title: str) -> bool:
    """Whether a title is like `total_score`, `abs diff`, Stata's `_merge` or REDCap's `form_complete`."""
    return _BOOKKEEPING.search(title.lower()) is not None


def is_about_ratings(title: str) -> bool:
    """Whether a title is like `mean_rating` or `Anna's confidence`."""
    return is_computed(title) or _ABOUT_RATINGS.search(title.lower()) is not None
