"""What the loopback server asks of a picture, and its model's answer when it is asked whether it can see."""

import base64
import io

from orchestrator.models.sight import QUESTION
from tests.support.server_records import Refused, Seen, SeenPicture, require

MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
LARGEST_REQUEST, LARGEST_PICTURE, LONGEST_SIDE = 32 * 2**20, 10 * 2**20, 8000
# Anthropic takes more than a few only if they are smaller.
MOST_PICTURES, FEW_PICTURES, LONGEST_SIDE_OF_MANY = 100, 20, 2000


def read_picture(media_type: str, encoded: str) -> SeenPicture:
    from PIL import Image

    require(media_type in MEDIA_TYPES, f"the media type must be one of {MEDIA_TYPES}")
    require(len(encoded) <= LARGEST_PICTURE, "the image is too large")
    data = base64.b64decode(encoded, validate=True)
    try:
        with Image.open(io.BytesIO(data)) as image:
            image.load()
    except OSError:
        raise Refused("could not process the image") from None
    require(image.get_format_mimetype() == media_type, "the image does not match its media type")
    require(max(image.size) <= LONGEST_SIDE, "a side of the image is too long")
    return SeenPicture(data, media_type, *image.size)


def read_data_url(url: str) -> SeenPicture:
    media_type, is_base64, encoded = url.removeprefix("data:").partition(";base64,")
    require(url.startswith("data:") and is_base64, "the image must be a data URL")
    return read_picture(media_type, encoded)


def check_pictures(pictures: list[SeenPicture]) -> None:
    require(len(pictures) <= MOST_PICTURES, "too many images")
    are_small = all(max(each.width, each.height) <= LONGEST_SIDE_OF_MANY for each in pictures)
    require(len(pictures) <= FEW_PICTURES or are_small, "an image is too large for a request with many")


def is_sight_test(seen: Seen) -> bool:
    return seen.last_user.endswith(QUESTION)


def answer_to_sight_test(seen: Seen) -> str:
    """It goes by the pixels. With no picture it guesses, as a model may."""
    from PIL import Image, ImageColor

    if not seen.pictures:
        return "Red, white and blue."
    image = Image.open(io.BytesIO(seen.pictures[0].data)).convert("RGB")

    def name_at(x: int) -> str:
        pixel = image.getpixel((x, 0))
        names = ("red", "green", "blue", "yellow", "black", "white")
        return min(names, key=lambda name: sum(abs(a - b) for a, b in zip(ImageColor.getrgb(name), pixel, strict=True)))

    return ", ".join(name_at(image.width * sixth // 6) for sixth in (1, 3, 5))
