from fedmolar.dental.cutting import RECIPES as RECIPES
