"""Several yes/no targets, against their true probabilities and scikit-learn's scores."""

import numpy as np
import pytest
from sklearn import metrics

from nn_core import InputError, Task, create, evaluate, train
from nn_core.tuning import tune
from support.core import BRIEF, symptoms


@pytest.fixture(scope="module")
def trained():
    return train(*symptoms(4000)[:2], hidden=(16, 16), epochs=12)


def test_each_target_gets_its_true_probability(trained):
    x, _, chances = symptoms(2000, seed=1)
    found = trained.model.predict(x)
    assert trained.model.output_names == ("cough", "fever", "rash")
    assert found.min() > 0 and found.max() < 1
    assert np.abs(found - chances).mean(axis=0).max() < 0.035
    assert trained.scores.log_loss < 0.8 * trained.baseline.log_loss
    assert trained.scores.standard_errors.keys() == {"log_loss", "accuracy"}


def test_each_target_has_its_own_scores(trained):
    x, y, _ = symptoms(500, seed=1)
    scores = evaluate(trained.model, x, dict(reversed(y.items())))
    for own, (name, truth), chances in zip(scores.labels, y.items(), trained.model.predict(x).T, strict=True):
        assert (own.name, own.rows) == (name, truth.sum())
        assert own.log_loss == pytest.approx(metrics.log_loss(truth, chances))
        assert own.auc == pytest.approx(metrics.roc_auc_score(truth, chances))
        assert own.accuracy == pytest.approx(metrics.accuracy_score(truth, chances >= 0.5))
        assert own.recall == pytest.approx(metrics.recall_score(truth, chances >= 0.5))
    assert scores.log_loss == pytest.approx(np.mean([own.log_loss for own in scores.labels]))
    assert scores.rmse is None


@pytest.mark.parametrize("task", [None, "classification", "multilabel"])
@pytest.mark.parametrize("words", [(0, 1), ("No", "Yes"), ("false", "TRUE")])
def test_any_spelling_of_yes_and_no_will_do(words, task):
    x, y, _ = symptoms(100)
    spelled = {name: np.array(words)[truth.astype(int)] for name, truth in y.items()}
    model = train(x, spelled, task=task, **BRIEF).model
    assert model.head.task is Task.MULTILABEL
    assert (model.predict(x) == train(x, y, **BRIEF).model.predict(x)).all()


def test_it_can_be_tuned_and_trained_further(trained):
    x, y, _ = symptoms(300)
    for result in (tune(x, y, trials=3, hidden=(8,), epochs=3), train(x, y, model=trained.model, epochs=2)):
        assert result.scores.log_loss < result.baseline.log_loss


def test_what_does_not_fit_is_refused(trained):
    x, y, _ = symptoms(50)
    with pytest.raises(InputError, match=r"row 2.* 'maybe'"):
        train(x, y | {"rash": ["no", "maybe"] * 25})
    with pytest.raises(InputError, match=r"rash.* holds 2"):
        evaluate(trained.model, x, y | {"rash": np.arange(50)})
    with pytest.raises(InputError, match="use predict"):
        trained.model.classify(x)
    with pytest.raises(InputError, match="quantiles: needs a regression model"):
        trained.model.predict_quantiles(x, [0.5])
    with pytest.raises(InputError, match="task: multilabel is for an automatic network"):
        train(x, y, model=create("3,3:sigmoid"), task="multilabel")
