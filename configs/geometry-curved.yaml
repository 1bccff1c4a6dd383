# A clinical scanner's curved detector, as the XCIST simulator writes its sinograms.
format: 1
beam: fan
curved: true
column_mm: 1
source_mm: 550
detector_mm: 950
reversed_columns: true
start_degrees: 180
image_size: 512
pixel_mm: 0.78125
