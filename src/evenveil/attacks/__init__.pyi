from .attribute import attribute_inference as attribute_inference
from .canaries import epsilon_lower_bound as epsilon_lower_bound
from .membership import membership_inference as membership_inference
