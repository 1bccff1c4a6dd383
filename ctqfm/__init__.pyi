from .errors import InputError as InputError
from .flow import denoise as denoise
from .flow import denoise_photo as denoise_photo
from .flow import load_model as load_model
from .formats.sinograms import read_sinogram as read_sinogram
from .jobs.running import run_pipeline as run_pipeline
from .noise import estimate_noise as estimate_noise
from .noise import estimate_white_noise as estimate_white_noise
from .physics import Geometry as Geometry
from .physics import Projector as Projector
from .posterior import Method as Method
from .posterior import reconstruct as reconstruct
from .posterior import reconstruct_ct as reconstruct_ct
from .posterior import reconstruct_mri as reconstruct_mri
from .quality import evaluate as evaluate
from .quality.phantom import measure_phantom as measure_phantom
from .quality.search import search_lesions as search_lesions
from .simulation import body_phantom as body_phantom
from .simulation import reduce_dose as reduce_dose
from .simulation import simulate_photons as simulate_photons

__version__: str
