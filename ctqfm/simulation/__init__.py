"""Phantoms, photon-counting acquisition and dose reduction."""

from ctqfm.simulation.low_dose import LowDose, reduce_dose, simulate_photons
from ctqfm.simulation.phantom import body_phantom

__all__ = ["LowDose", "body_phantom", "reduce_dose", "simulate_photons"]
