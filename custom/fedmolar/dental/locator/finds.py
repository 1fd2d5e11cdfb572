from fedmolar.dental.locator.model import NONE_FOUND as NONE_FOUND
from fedmolar.dental.locator.model import Find as Find
