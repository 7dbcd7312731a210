"""What the XML of a CIFTI file says about its space."""

from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

from nibabel import cifti2

from nimiss.data.space import Cifti, ImageSpace, Parcels
from nimiss.errors import InputError
from nimiss.io.images.image import everywhere

_SPATIAL = ("CIFTI_INDEX_TYPE_BRAIN_MODELS", "CIFTI_INDEX_TYPE_PARCELS")
_NOT_MAPS = "is not a CIFTI file of maps. Give dscalar or pscalar files here, and pconn files as connectomes."


def parse(xml: bytes) -> tuple[ImageSpace, list[str]]:
    """The space, and the name of each map."""
    root = ElementTree.fromstring(xml.rstrip(b"\0"))
    axes = {axis.get("AppliesToMatrixDimension"): axis for axis in root.iter("MatrixIndicesMap")}
    if set(axes) != {"0", "1"} or axes["0"].get("IndicesMapToDataType") in _SPATIAL:
        raise InputError(_NOT_MAPS)
    return _space(ElementTree.tostring(axes["1"])), [name.text or "" for name in axes["0"].iter("MapName")]


def space_of(axes: list[Any]) -> ImageSpace:
    """The space of an image with these nibabel axes."""
    if len(axes) != 2 or isinstance(axes[0], cifti2.BrainModelAxis | cifti2.ParcelsAxis):
        raise InputError(_NOT_MAPS)
    return _space_along(axes[1])


@lru_cache(4)
def _space(axis_xml: bytes) -> ImageSpace:
    """Files differ in their provenance and map names but share this axis, which is slow to parse."""
    xml = b'<CIFTI Version="2"><Matrix>' + axis_xml + b"</Matrix></CIFTI>"
    try:
        return _space_along(cifti2.Cifti2Extension.from_bytes(xml).get_object().get_axis(1))
    except cifti2.Cifti2HeaderError as error:
        raise ValueError(str(error)) from None


def _space_along(axis: Any) -> ImageSpace:
    if isinstance(axis, cifti2.BrainModelAxis):
        return Cifti(everywhere((len(axis),)), axis)
    if isinstance(axis, cifti2.ParcelsAxis):
        return Parcels(everywhere((len(axis),)), axis)
    raise InputError(_NOT_MAPS)
