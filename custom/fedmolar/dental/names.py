from fedmolar.dental.pairing import loose_stem as loose_stem
from fedmolar.dental.pairing import name_parts as name_parts
