from .honor import HonorReport as HonorReport
from .honor import honor_report as honor_report
from .quality import recourse_quality as recourse_quality
from .scorers import fairness_scorer as fairness_scorer
from .scorers import honor_scorer as honor_scorer
from .scorers import recourse_gap_scorer as recourse_gap_scorer
from .selection import plot_tradeoff as plot_tradeoff
from .selection import refit_within as refit_within
