"""Fast paths for linear models and tree ensembles behind column-wise preprocessing."""

from typing import TYPE_CHECKING, TypeAlias

from cfguard._models.readers import Untranslatable
from cfguard._recourse.fast.translation import Translation
from cfguard._recourse.outlook import Outlook

if TYPE_CHECKING:
    from cfguard._recourse.fast.durable import DurablePath
    from cfguard._recourse.fast.linear import LinearPath
    from cfguard._recourse.fast.trees import TreePath

FastPath: TypeAlias = "DurablePath | LinearPath | TreePath"


def fast_path(translation: Translation, outlook: Outlook | None) -> FastPath:
    """Build the path to durable advice or, without an outlook, to the cheapest."""
    # Importing a path imports numba, which the search for any model does without.
    if outlook is not None:
        from cfguard._recourse.fast.durable import DurablePath

        return DurablePath.build(translation, outlook)
    if translation.probes.rules.constraints.relations:
        raise Untranslatable("relations make one change move several columns")
    if translation.is_linear:
        from cfguard._recourse.fast.linear import LinearPath

        return LinearPath.build(translation)
    from cfguard._recourse.fast.trees import TreePath

    return TreePath.build(translation)
