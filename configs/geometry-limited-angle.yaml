# A measured sinogram of shape (120, 736) over 120 degrees, with Poisson noise.
format: 1
beam: fan
views: 120
columns: 736
column_mm: 1.3
source_mm: 595
detector_mm: 1086
arc_degrees: 120
image_size: 512
pixel_mm: 0.7
photons: 100000
