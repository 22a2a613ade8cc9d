"""Pictures of one colour, and a model that names the colour of each item's picture."""

import io
import re

from PIL import Image, ImageColor

from orchestrator.core.picture import Picture
from tests.support.project import items_in

COLOURS = ("red", "green", "blue", "white")
COLOUR = {"type": "object", "properties": {"colour": {"type": "string"}}, "required": ["colour"]}


def png(colour, side=560):
    stream = io.BytesIO()
    Image.new("RGB", (side, side), colour).save(stream, "PNG")
    return stream.getvalue()


def picture(colour, side=560):
    return Picture.of(png(colour, side), "image/png", side, side)


def colour_of(seen_picture):
    pixel = Image.open(io.BytesIO(seen_picture.data)).convert("RGB").getpixel((0, 0))
    return next((name for name in COLOURS if ImageColor.getrgb(name) == pixel), "other")


def name_colours(seen):
    """For an item with no picture, it makes something up."""
    found = ((re.match(r'Picture of item "(.*?)"', each.caption), each) for each in seen.pictures)
    shown = {match[1]: colour_of(each) for match, each in found if match}
    return {"items": [{"id": item.id, "result": {"colour": shown.get(item.id, "none")}} for item in items_in(seen)]}
