"""What was typed into a PDF's form or written onto its pages, which is no part of the pages' text."""

import ctypes
from collections.abc import Callable, Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from orchestrator.sources.documents.conversion import not_shown


def annotations(page: pdfium.PdfPage) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype == raw.FPDF_ANNOT_WIDGET:
            yield from _field(page.pdf.formenv, annotation)
        elif subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            if comment := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents").strip():
                yield f"[comment: {comment}]"
            elif subtype in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_INK):
                yield not_shown("stamp or handwriting")
            elif subtype == raw.FPDF_ANNOT_STRIKEOUT:
                yield "[some of this page's text is struck out]"
        raw.FPDFPage_CloseAnnot(annotation)


def _field(form: pdfium.PdfFormEnv | None, widget: object) -> Iterator[str]:
    name, label, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"TU", b"V"))
    # A widget may have these from its parent, but some programs drop the form that says so.
    if form and (kind := raw.FPDFAnnot_GetFormFieldType(form, widget)) > 0:
        name = _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON and not raw.FPDFAnnot_IsChecked(form, widget):
            return
        if kind in (raw.FPDF_FORMFIELD_LISTBOX, raw.FPDF_FORMFIELD_COMBOBOX):
            options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
            chosen = (index for index in options if raw.FPDFAnnot_IsOptionSelected(form, widget, index))
            value = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, widget, index) for index in chosen) or value
    if value.strip():
        yield f"[form field {label or name}: {value}]"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """PDFium is asked once for the size of a string, and once more for the string."""
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", errors="replace")
