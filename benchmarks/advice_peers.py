"""Other tools, each set up to minimize the same cost under the same constraints.

Each function prepares its tool, and returns one that maps refused rows to their counterfactuals and
the CPU seconds that the tool itself took.
"""

import contextlib
import copy
import io

import numpy as np
import pandas as pd

from advice_tasks import timed


def _row_by_row(explain):
    def run(rows):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            results = {label: timed(explain, rows.loc[[label]]) for label in rows.index}
        answers = [a.set_axis([label]) for label, (a, _) in results.items() if a is not None]
        return pd.concat(answers), sum(seconds for _, seconds in results.values())

    return run


def dice(task):
    """DiCE's random method, its fastest that finds answers."""
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    data = dice_ml.Data(
        dataframe=task.X.assign(y=task.y), continuous_features=task.numbers, outcome_name="y"
    )
    tool = dice_ml.Dice(data, dice_ml.Model(task.pipeline, backend="sklearn"), method="random")

    def explain(row):
        with contextlib.suppress(UserConfigValidationException):
            found = tool.generate_counterfactuals(
                row, 1, desired_class=1, features_to_vary=task.mutable, random_seed=0
            )
            return found.cf_examples_list[0].final_cfs_df_sparse[:1].drop(columns="y")
        return None

    return _row_by_row(explain)


def nice(task):
    """NICE has no constraints, so its pool of 2,000 real rows takes each person's frozen values."""
    from nice import NICE

    levels = {name: np.unique(task.X[name].to_numpy(object)) for name in task.texts}

    def encode(rows):
        codes = {name: pd.Index(known).get_indexer(rows[name]) for name, known in levels.items()}
        return rows.assign(**codes).to_numpy(float)

    def decode(matrix):
        columns = dict(zip(task.X, matrix.T, strict=True))
        return pd.DataFrame(
            columns | {n: known[columns[n].astype(int)] for n, known in levels.items()}
        )

    real, frozen = encode(task.X[:2000]), ~task.X.columns.isin(task.mutable)
    texts = task.X.columns.get_indexer(task.texts).tolist()

    def explain(row):
        person = encode(row)
        pool = np.where(frozen, person, real)
        try:
            tool = NICE(
                lambda m: task.pipeline.predict_proba(decode(m)),
                pool,
                texts,
                optimization="proximity",
                justified_cf=False,
            )
            return decode(tool.explain(person))
        except ValueError:  # no row of the pool is accepted
            return None

    return _row_by_row(explain)


class _Encoded:
    """The classifier's own input space, for the tools that take no Pipeline."""

    def __init__(self, pipeline, X):
        self.encode = pipeline[0]
        scale, self.encoder = self.encode.named_transformers_.values()
        self.scaler = scale[-1] if hasattr(scale, "steps") else scale
        self.numbers = list(X.select_dtypes("number").columns)
        self.texts = list(X.columns.drop(self.numbers))
        self.whole = (X[self.numbers].fillna(0) % 1 == 0).all().to_numpy()
        levels = zip(self.texts, getattr(self.encoder, "categories_", []), strict=True)
        self.keys = [(name, "") for name in self.numbers]
        self.keys += [(name, level) for name, known in levels for level in known]

    def decode(self, matrix, rows):
        """Return to people's units. A whole-numbered amount is rounded on to the next one."""
        n, answers = len(self.numbers), rows.copy()
        old, new = (
            self.scaler.inverse_transform(m[:, :n]) for m in (self.encode.transform(rows), matrix)
        )
        moved = np.abs(new - old) > 1e-9 * self.scaler.scale_
        new = np.where(self.whole, np.where(new > old, np.ceil(new), np.floor(new)), new)
        answers[self.numbers] = rows[self.numbers].mask(moved, new)
        if not self.texts:
            return answers
        levels = pd.DataFrame(
            self.encoder.inverse_transform(matrix[:, n:].round()), rows.index, self.texts
        )
        return answers.assign(**levels.fillna(rows))


def treecf_on(pipeline, X, immutable, scales):
    """treecf's batch call. Only that call is timed, not the encoding or decoding around it."""
    import treecf as peer

    space, classifier = _Encoded(pipeline, X), pipeline[-1]
    real = space.encode.transform(X)
    names = getattr(classifier, "feature_name_", [f"f{k}" for k in range(len(space.keys))])
    rules = []
    for column in X:
        own = [k for k, (name, _) in enumerate(space.keys) if name == column]
        if column in immutable:
            rules += [peer.Freeze(names[k]) for k in own]
        elif column in space.numbers:
            rules.append(peer.Range(names[own[0]], real[:, own].min(), real[:, own].max()))
        else:
            rules.append(peer.OneHot(tuple(names[k] for k in own)))
    # A changed category flips two dummies.
    units = scales[space.numbers].to_numpy() / space.scaler.scale_
    units = np.r_[units, np.full(len(names) - len(units), 2.0)]
    tool = peer.Explainer(classifier, background=real, constraints=rules, normalizers=units)
    kind = peer.Target.raw if hasattr(classifier, "bootstrap") else peer.Target.probability

    def run(rows, cutoff=0.500001):
        batch, seconds = timed(
            tool.explain_batch, space.encode.transform(rows), kind(range=(cutoff, 1))
        )
        found = [record for record in batch.records if record.feasible]
        if not found:
            return rows[:0], seconds
        matrix = np.array([record.x_cf for record in found])
        return space.decode(matrix, rows.iloc[[record.id for record in found]]), seconds

    return run


def treecf(task):
    return treecf_on(task.pipeline, task.X, task.constraints.immutable, task.scales)


def ocean(task):
    """OCEAN's exact solver for forests, on a copy whose thresholds count in scales."""
    from ocean import ConstraintProgrammingExplainer
    from ocean.abc import Mapper
    from ocean.feature import Feature

    space, forest = _Encoded(task.pipeline, task.X), copy.deepcopy(task.pipeline[-1])
    units = task.scales[space.numbers].to_numpy() / space.scaler.scale_
    scales = np.r_[units, np.ones(len(space.keys) - len(units))]
    for member in forest:
        splits = member.tree_.feature >= 0
        member.tree_.threshold[splits] /= scales[member.tree_.feature[splits]]
    features = {name: Feature(Feature.Type.CONTINUOUS, levels=(-2, 2)) for name in task.numbers}
    for name, known in zip(task.texts, space.encoder.categories_, strict=True):
        features[name] = Feature(Feature.Type.ONE_HOT_ENCODED, codes=known)
    mapper = Mapper(features, columns=pd.MultiIndex.from_tuples(space.keys))
    tool = ConstraintProgrammingExplainer(forest, mapper=mapper)

    def explain(row):
        exact = space.encode.transform(row)[0]
        person = exact.astype(np.float32) / scales
        for k, (name, _) in enumerate(space.keys):
            if name not in task.mutable:
                held = (
                    person[k]
                    if name in task.texts
                    else np.searchsorted(features[name].levels, person[k]) - 1
                )
                tool.add_garbage(tool.Add(tool.vget(k) == int(held)))
        result = tool.explain(person, y=1, norm=1, max_time=120, num_workers=1)
        if tool.get_solving_status() != "OPTIMAL":
            return None
        change = (result.x - person) * scales
        change[np.abs(change) < 1e-6] = 0  # float32 noise on values that it left alone
        return space.decode((exact + change + 1e-7 * np.sign(change))[None, :], row)

    return _row_by_row(explain)
