"""Reads an image of a caller's conversation."""

import base64
import io
from collections.abc import Mapping
from importlib.util import find_spec

from orchestrator.core.errors import InputError
from orchestrator.core.picture import Picture

IMAGE_BLOCKS = ("image", "image_url", "input_image")
MEDIA_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


def read_image(source: Mapping[str, object], url: object, name: str) -> Picture:
    """Messages gives it as a `source`, and OpenAI's protocols as a `url`."""
    media_type, encoded = source.get("media_type"), source.get("data")
    url = source.get("url") or (url.get("url") if isinstance(url, Mapping) else url)
    if isinstance(url, str) and url.startswith("data:"):
        media_type, _, encoded = url.removeprefix("data:").partition(";base64,")
    if not isinstance(encoded, str):
        raise InputError(
            f"{name} has an image without its data, and addresses and file ids are not fetched. Give it as base64."
        )
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        data = b""
    if not data:
        raise InputError(f"{name} has an image whose data is not base64. Encode its bytes with base64.b64encode.")
    if media_type not in MEDIA_TYPES:
        raise InputError(f"{name} has an image of type {media_type!r}. Give one of {', '.join(MEDIA_TYPES)}.")
    return Picture.of(data, str(media_type), *_size(data, name))


def _size(data: bytes, name: str) -> tuple[int, int]:
    """Pillow is not in the core install. Without it the size is unknown, and the image counts as the largest."""
    if not find_spec("PIL"):
        return 0, 0
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "WEBP")) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InputError(f"{name} has an image that is damaged or far too large. Replace it or leave it out.") from None
