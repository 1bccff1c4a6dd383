"""Defaults that `--help` shows, kept where reading them does not import torch."""

DEFAULT_STRENGTH = 0.69
NOISE_KINDS = ("ct", "gaussian", "poisson")
DEFAULT_WINDOW = "aapm"
PEAK_WINDOW = "peak"
WINDOWS_HU = {
    "aapm": (-160.0, 240.0),
    "wide": (-1000.0, 1000.0),
    "ldct-chest": (-1350.0, 149.0),
    "ldct-abdomen": (-150.0, 249.0),
    "ldct-head": (0.0, 79.0),
}
MAX_SEED = 2**63 - 1
DEFAULT_VIEWS = 60
DEFAULT_ACCELERATION = 4.0
MASKS = ("random", "equispaced", "radial")
SAMPLERS = ("beta-flow", "flower", "pnp-flow", "dps", "pigdm", "ot-ode", "diffpir", "d-flow")
CT_METHODS = (*SAMPLERS, "tv", "fbp")
MRI_METHODS = (*SAMPLERS, "zero-filled")
QA_DOSES = (1.0, 0.25)
QA_REPEATS = 32
QA_TRIALS = 12

SCORE_COLUMNS = ("psnr_db", "ssim", "rmse_hu", "bias_hu", "vif", "detectability")
INTERVAL_COLUMNS = tuple(f"{name}_{end}" for name in SCORE_COLUMNS for end in ("low", "high"))
_LABEL_COLUMNS = ("level", "stage", "series", "path", "images", "window")
TABLE_COLUMNS = (*_LABEL_COLUMNS, *SCORE_COLUMNS, *INTERVAL_COLUMNS)
# How a table of any release and a report begin, by which a later run knows it may replace them.
TABLE_START = ",".join(TABLE_COLUMNS[:10])
REPORT_START = '<!doctype html><meta name="generator" content="ctqfm">'
REPORT_SUFFIXES = (".html", ".htm")
