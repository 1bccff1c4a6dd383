"""`ctqfm serve`: a DICOM node that receives series, runs a pipeline, and sends the results on."""
