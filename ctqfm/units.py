"""Units and limits that every layer shares."""

AIR_HU = -1000.0
SOFT_TISSUE_HU = (-200.0, 300.0)
WATER_PER_MM = 0.0192

MIN_SIDE = 8
MAX_SIDE = 4096
PIXEL_RANGE_MM = (0.001, 50.0)
