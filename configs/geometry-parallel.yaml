format: 1
beam: parallel
views: 720
columns: 736
arc_degrees: 180
