"""CT geometry and projection, in millimetres. The ODL operators are in `physics.operators`."""

from ctqfm.physics.attenuation import to_attenuation, to_hu
from ctqfm.physics.geometry import Geometry
from ctqfm.physics.projector import Projector

__all__ = ["Geometry", "Projector", "to_attenuation", "to_hu"]
