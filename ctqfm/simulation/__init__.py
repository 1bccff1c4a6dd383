"""Phantoms, photon-counting acquisition and dose reduction."""

from ctqfm.simulation.acquisition import simulate_photons
from ctqfm.simulation.dose import reduce_dose
from ctqfm.simulation.low_dose import LowDose
from ctqfm.simulation.phantom import body_phantom

__all__ = ["LowDose", "body_phantom", "reduce_dose", "simulate_photons"]
