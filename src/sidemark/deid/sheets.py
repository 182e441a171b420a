"""An image before and after cleaning, side by side, for the summary."""

from PIL import Image, ImageDraw

from sidemark.deid.pixels.cleaner import CleanedPixels
from sidemark.dicom.radiograph import Radiograph
from sidemark.vision.drawing import as_displayed, as_jpeg
from sidemark.vision.inputs import scaled

_SIZE = 720
_GAP = 12
_OVERLAY_DATA = 0x6000_3000
_BLANKED, _KEPT = (255, 90, 70), (80, 220, 255)


def before_and_after(pixels: CleanedPixels) -> bytes:
    """As JPEG. Nothing is drawn on the second half, where it could hide what was missed."""
    plane = pixels.attributes
    overlay = 255 * plane.overlay_array(0x6000) if _OVERLAY_DATA in plane else None
    released = as_displayed(Radiograph(pixels.after, overlay))
    before, after = (Image.fromarray(scaled(gray, _SIZE)) for gray in (pixels.before, released))
    sheet = Image.new("RGB", (2 * before.width + _GAP, before.height), "white")
    sheet.paste(before)
    canvas, scale = ImageDraw.Draw(sheet), _SIZE / max(pixels.before.shape)
    for boxes, colour in ((pixels.blanked, _BLANKED), (pixels.kept, _KEPT)):
        for box in boxes:
            x0, y0, x1, y1 = (edge * scale for edge in box)
            right = min(x1 + 3, before.width - 1)
            canvas.rectangle((min(x0 - 3, right), y0 - 3, right, y1 + 3), outline=colour, width=2)
    sheet.paste(after, (before.width + _GAP, 0))
    return as_jpeg(sheet)
