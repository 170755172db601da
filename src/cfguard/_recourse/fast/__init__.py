"""Fast paths for linear models and tree ensembles behind column-wise preprocessing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cfguard._models.model import Model
from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.problem import Problem

if TYPE_CHECKING:
    from cfguard._recourse.fast.linear import LinearPath
    from cfguard._recourse.fast.trees import TreePath


def fast_path(
    models: Sequence[Model], favorable_label: Any, probes: Problem
) -> "LinearPath | TreePath | None":
    """Return the path that solves for all of these models at once, if there is one."""
    if probes.rules.constraints.relations or not probes.rules.levers:
        return None  # a relation makes one lever move several columns
    try:
        translation = Translation.of(models, favorable_label, probes)
        # Importing a path imports numba, which the search for any model does without.
        if translation.is_linear:
            from cfguard._recourse.fast.linear import LinearPath

            return LinearPath.build(translation)
        from cfguard._recourse.fast.trees import TreePath

        return TreePath.build(translation)
    except Untranslatable:
        return None
