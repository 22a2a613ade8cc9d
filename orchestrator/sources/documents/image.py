"""Image files, made upright and small enough for every provider."""

import io
from collections.abc import Iterator

from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from orchestrator.core.errors import ItemError
from orchestrator.core.picture import LARGEST_PICTURE, LONGEST_SIDE
from orchestrator.sources.documents.conversion import (
    MOST_PIXELS,
    Conversion,
    Figure,
    Writer,
    damaged,
    not_shown,
    require_few,
)

FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP")
JPEG = "image/jpeg"
# An image that is this many times as tall as it is wide, such as a till roll, is cut into strips that overlap.
TALL, OVERLAP = 3, 0.05
_ORIENTATION = 0x0112
_TOO_MANY_PIXELS = f"it has more than {MOST_PIXELS // 10**6} million pixels; scale it down"


def convert(data: bytes) -> Conversion:
    writer, image = Writer(), _open(data)
    frames = getattr(image, "n_frames", 1)
    if image.format == "TIFF" and frames > 1:
        require_few(frames, "pages")
        for frame in range(frames):
            writer.start("page", frame + 1)
            show(writer, data, f"page {frame + 1}", frame)
    else:
        show(writer, data, "the image")
        # The further frames of a photograph are previews and depth maps.
        if frames > 1 and image.format != "MPO":
            writer.add(not_shown(f"{frames - 1} more frames of the animation"))
    return writer.finish()


def show(writer: Writer, data: bytes, caption: str, frame: int = 0, within: str = "") -> None:
    """`within` names the image in the document that holds it."""
    image = _frame(data, frame)
    as_it_is, strips = _fits(image, data), list(_strips(_upright_size(image)))
    for index, (left, top, right, bottom) in enumerate(strips):
        media_type = Image.MIME[image.format or ""] if as_it_is else JPEG
        figure = Figure(f"{frame} {index} {within}", media_type, *_scaled(right - left, bottom - top))
        writer.show(figure, caption if len(strips) == 1 else f"{caption}, strip {index + 1} of {len(strips)}")


def draw(data: bytes, place: str) -> bytes:
    frame, strip = map(int, place.split()[:2])
    image = _frame(data, frame)
    if _fits(image, data):
        return data
    left, top, right, bottom = box = list(_strips(_upright_size(image)))[strip]
    ImageOps.exif_transpose(image, in_place=True)
    return as_jpeg(_opaque(image).resize(_scaled(right - left, bottom - top), Image.Resampling.LANCZOS, box))


def as_jpeg(image: Image.Image) -> bytes:
    image.info.clear()
    for quality in (90, 75, 50, 25, 10):
        image.save(stream := io.BytesIO(), "JPEG", quality=quality)
        if stream.tell() <= LARGEST_PICTURE:
            return stream.getvalue()
    raise ItemError("its picture cannot be made small enough to send; scale it down")


def _open(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise damaged("it is no PNG, JPEG, WebP, GIF, TIFF or BMP image" if data else "it is empty") from None
    except Image.DecompressionBombError:
        raise ItemError(_TOO_MANY_PIXELS) from None


def _frame(data: bytes, number: int) -> Image.Image:
    """It is decoded, so that damage shows before anything is paid for."""
    image = _open(data)
    image.seek(number)
    if image.width * image.height > MOST_PIXELS:
        raise ItemError(_TOO_MANY_PIXELS)
    image.load()
    return image


def _fits(image: Image.Image, data: bytes) -> bool:
    """Whether the file can be sent as it is. One with EXIF data is not, since that may say where it was taken."""
    is_plain = image.mode in ("1", "L", "P", "RGB") and not (image.has_transparency_data or image.getexif())
    is_small = max(image.size) <= LONGEST_SIDE and len(data) <= LARGEST_PICTURE
    return image.format in ("PNG", "JPEG") and getattr(image, "n_frames", 1) == 1 and is_plain and is_small


def _upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if image.getexif().get(_ORIENTATION) in (5, 6, 7, 8) else image.size


def _strips(size: tuple[int, int]) -> Iterator[tuple[int, int, int, int]]:
    width, height = size
    step = height if height <= TALL * width else max(LONGEST_SIDE, width)
    top = 0
    while top + step < height:
        yield 0, top, width, top + step
        top += round(step * (1 - OVERLAP))
    yield 0, top, width, height


def _scaled(width: int, height: int) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deep greys at 255, which leaves a white picture.
        deep = image.convert("F")
        low, high = deep.getextrema()
        assert isinstance(low, float) and isinstance(high, float)
        scale = 255 / (high - min(low, 0) or 1)
        return deep.point(lambda value: value * scale - min(low, 0) * scale).convert("L")
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    # White writing would vanish on white.
    is_pale = ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
    background = Image.new("RGB", image.size, "dimgray" if is_pale else "white")
    background.paste(image, mask=alpha)
    return background
