import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from labelmend.models.projection import principal_components


@pytest.mark.parametrize("count", [2, 9])
def test_principal_components_agree_with_scikit_learn(count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 5)) @ rng.normal(size=(5, 5))
    expected = PCA(min(count, 5)).fit(rows)
    variances, axes = principal_components(torch.from_numpy(rows).T.cov(), count)
    assert variances.numpy() == pytest.approx(expected.explained_variance_)
    assert abs(expected.components_ @ axes.numpy()) == pytest.approx(np.eye(len(variances)))
