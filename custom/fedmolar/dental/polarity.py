from fedmolar.dental.flaws import is_negative_crop as is_negative_crop
