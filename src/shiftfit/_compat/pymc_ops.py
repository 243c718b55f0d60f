"""The operations that PyMC defines for the densities of single priors."""

from pymc.distributions.continuous import _PolyaGammaLogDistFunc as PolyaGammaLog
from pymc.distributions.dist_math import I0e, SplineWrapper
