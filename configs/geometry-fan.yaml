# The default geometry, written out. Every key is optional.
format: 1
beam: fan
views: 720
columns: 736
source_mm: 595     # source to the centre of rotation
detector_mm: 1086  # source to the detector
start_degrees: 0
arc_degrees: 360
# column_mm: 1.3   # the detector's pitch; left out, the columns just cover the image
