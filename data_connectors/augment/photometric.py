import os

from data_connectors.augment.config import AugmentConfig
from data_connectors.images import Pixels

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network for news


class Photometric:
    """Colour changes and Flip-Mosaic's noise, through albumentations."""

    def __init__(self, config: AugmentConfig) -> None:
        import albumentations  # slow to import, and only training needs it

        self.colour = []
        if config.hue or config.saturation:
            self.colour.append(
                albumentations.HueSaturationValue(180 * config.hue, 255 * config.saturation, val_shift_limit=0, p=1)
            )
        if config.brightness or config.contrast:
            self.colour.append(albumentations.RandomBrightnessContrast(config.brightness, config.contrast, p=1))
        self.mosaic_noise = []
        if config.mosaic == "flip-mosaic" and config.flip_mosaic_noise:
            self.mosaic_noise.append(albumentations.GaussNoise(std_range=(0, config.flip_mosaic_noise), p=1))

    def __call__(self, pixels: Pixels, is_mosaic: bool, seed: int) -> Pixels:
        for place, transform in enumerate(self.colour + self.mosaic_noise if is_mosaic else self.colour):
            transform.set_random_seed(seed + place)
            pixels = transform(image=pixels)["image"]
        return pixels
