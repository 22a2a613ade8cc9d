"""The figures behind a chart in a Word or PowerPoint file. A chart keeps a copy of the cells that it draws."""

from datetime import date, timedelta

from lxml.etree import _Element as Element

_DAY_ZERO = date(1899, 12, 30)


def chart_rows(chart: Element) -> list[list[str]]:
    """A row for each series, under a row of categories wherever those change."""
    rows: list[list[str]] = []
    heading: list[str] = []
    for series in chart.iter("{*}ser"):
        categories, values = _points(series, "cat") or _points(series, "xVal"), _points(series, "val")
        values, sizes = values or _points(series, "yVal"), _points(series, "bubbleSize")
        places = sorted({*categories, *values})
        if categories and heading != (labels := ["", *(categories.get(place, "") for place in places)]):
            rows.append(heading := labels)
        name = " ".join(each.text or "" for each in series.iterfind("{*}tx//{*}v"))
        rows.append([name, *(values.get(place, "") for place in places)])
        if sizes:
            rows.append([f"{name} (size)", *(sizes.get(place, "") for place in places)])
    return rows


def _points(series: Element, name: str) -> dict[int, str]:
    points: dict[int, str] = {}
    code = (series.findtext(f"{{*}}{name}//{{*}}formatCode") or "").lower()
    is_date = "yy" in code or "mmm" in code
    for point in series.iterfind(f"{{*}}{name}//{{*}}pt"):
        place, text = int(point.get("idx", "0")), point.findtext("{*}v") or ""
        if is_date and text.removesuffix(".0").isdecimal() and float(text) < 10**6:
            text = str(_DAY_ZERO + timedelta(float(text)))
        # Categories may have levels, of which the innermost comes first.
        points[place] = f"{text} {points.get(place, '')}".strip()
    return points
