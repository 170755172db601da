from .honor import honor_report as honor_report
from .quality import recourse_quality as recourse_quality
from .scorers import fairness_scorer as fairness_scorer
from .scorers import honor_scorer as honor_scorer
from .selection import refit_within as refit_within
