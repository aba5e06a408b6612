"""What a model says of new subjects, new categories and later rows, without being asked.

A fit that holds out single rows says nothing of those. So it is done again on a sample, with whole
subjects or the latest rows held out.
"""

from contnet.learning.examples import Examples
from contnet.models.fit.fitted import Fitted
from contnet.models.fit.later_rows import with_later_rows
from contnet.models.fit.new_categories import with_new_categories
from contnet.models.fit.new_subjects import with_new_subjects
from contnet.models.fit.options import FitOptions
from contnet.models.fit.refits import Refits
from contnet.models.target.model import TargetModel
from contnet.models.training.table import TrainingTable


def with_other_claims(
    model: TargetModel, table: TrainingTable, given: Examples, fitted: Fitted, options: FitOptions
) -> TargetModel:
    """The model with the claims and corrections that the table calls for."""
    if fitted.refit is None or model.claim.validation == "time":
        return model
    refits = Refits.of(table, given, fitted, options)
    model = with_new_subjects(model, refits)
    model = with_new_categories(model, refits)
    return with_later_rows(model, refits)
