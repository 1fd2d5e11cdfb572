"""One phantom crop: a two-rooted molar above a canal. Lengths are shares of the crop's side, with y downwards."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

SIZE = 128
_CROWN_HEIGHT, _CROWN_HALF_WIDTH = 0.155, 0.15


@dataclass(frozen=True)
class Anatomy:
    """`depth` is how far the root tips reach past the canal's upper border, in canal widths. Above 0 is overlap."""

    depth: float
    apex_x: float
    apex_y: float
    root_length: float
    root_spread: float
    tilt: float
    canal_width: float
    canal_slope: float
    canal_bend: float

    def canal_top(self, x: np.ndarray | float) -> np.ndarray | float:
        """Return the y of the canal's upper border at `x`."""
        along = x - self.apex_x
        return self.apex_y - self.depth * self.canal_width + self.canal_slope * along + self.canal_bend * along**2

    @property
    def outline(self) -> np.ndarray:
        """The four corners around crown and roots as (x, y), leaning as the tooth does."""
        up = np.array([0, 0, 1, 1]) * (self.root_length + _CROWN_HEIGHT)
        across = np.array([-1, 1, 1, -1]) * _CROWN_HALF_WIDTH + self.tilt * up
        return np.column_stack([self.apex_x + across, self.apex_y - up + self.canal_slope * across])

    @property
    def region_of_interest(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of the box that holds the root tips and the canal beside them."""
        top = float(self.canal_top(self.apex_x))
        upper, lower = min(top, self.apex_y) - 0.08, max(top + self.canal_width, self.apex_y) + 0.04
        return self.apex_x - 0.2, max(upper, 0.0), self.apex_x + 0.2, min(lower, 1.0)


@dataclass(frozen=True)
class Scanner:
    """How one site's machine exposes and blurs."""

    gamma: float = 1.0
    noise: float = 0.03
    blur: float = 0.8
    canal_contrast: float = 0.16


def random_anatomy(depth: float, rng: np.random.Generator) -> Anatomy:
    """Return a tooth and a canal that meet at this `depth`, with all else drawn from `rng`."""
    width = rng.uniform(0.08, 0.11)
    return Anatomy(
        depth=depth,
        apex_x=rng.uniform(0.4, 0.6),
        # Tooth and canal wander together and share the depth, so that the place of either alone says little.
        apex_y=rng.uniform(0.48, 0.76) + depth * width / 2,
        root_length=rng.uniform(0.2, 0.28),
        root_spread=rng.uniform(0.04, 0.08),
        tilt=rng.uniform(-0.3, 0.3),
        canal_width=width,
        canal_slope=rng.uniform(-0.25, 0.05),
        canal_bend=rng.uniform(-0.3, 0.0),
    )


def draw_molar(anatomy: Anatomy, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Return an 8-bit crop of `anatomy` under `scanner`, with texture and noise from `rng`.

    Layers add up, as attenuation does, so overlap changes where brightness is and not how much.
    """
    y, x = (np.mgrid[:SIZE, :SIZE].astype(np.float32) + 0.5) / SIZE
    bone = 0.4 + rng.uniform(-0.1, 0.1) * (x - 0.5) + rng.uniform(-0.1, 0.1) * (y - 0.5) + _texture(rng)
    tooth = rng.uniform(0.16, 0.26) * _tooth(anatomy, x, y, enamel=rng.uniform(0.3, 1.2))
    image = bone + tooth + rng.uniform(0.75, 1.35) * scanner.canal_contrast * _canal(anatomy, x, y)
    image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), scanner.blur)
    exposed = rng.uniform(0.8, 1.1) * np.clip(image, 0, 1) ** scanner.gamma + rng.normal(0, scanner.noise, image.shape)
    return np.rint(255 * np.clip(exposed, 0, 1)).astype(np.uint8)


def _texture(rng: np.random.Generator) -> np.ndarray:
    coarse, fine = (rng.normal(0, 0.035, (cells, cells)).astype(np.float32) for cells in (5, 24))
    return np.add(*(cv2.resize(layer, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC) for layer in (coarse, fine)))


def _tooth(anatomy: Anatomy, x: np.ndarray, y: np.ndarray, enamel: float = 0.5) -> np.ndarray:
    # Shearing along the canal's slope keeps both root tips at the same depth.
    up = anatomy.apex_y - y + anatomy.canal_slope * (x - anatomy.apex_x)
    across = x - anatomy.apex_x - anatomy.tilt * up
    height = np.clip(up / anatomy.root_length, 0, 1)
    from_root_axis = np.abs(np.abs(across) - anatomy.root_spread * (1 - 0.25 * height**2))
    roots = (up > 0) & (up < anatomy.root_length + 0.05) & (from_root_axis < 0.062 * height**0.35)
    above_neck = up - anatomy.root_length - 0.06
    crown = np.abs(across / 0.15) ** 3 + np.abs(above_neck / 0.095) ** 3 < 1
    pulp = (across / 0.06) ** 2 + ((above_neck + 0.04) / 0.03) ** 2 < 1
    return (roots | crown) + enamel * (crown & (above_neck > 0.02)) - 0.6 * pulp


def _canal(anatomy: Anatomy, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A dark band between two bright cortical lines."""
    inside = (y - anatomy.canal_top(x)) / anatomy.canal_width
    borders = np.exp(-((inside / 0.1) ** 2)) + np.exp(-(((inside - 1) / 0.1) ** 2))
    return borders - ((inside > 0) & (inside < 1))
