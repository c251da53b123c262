import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from cp_plugins.graph.distances import squared_distances, unit_rows


@pytest.fixture(params=[np.asarray, sp.csr_array, sp.csc_array])
def form(request):
    return request.param


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_unit_rows_are_scikit_learns_and_leave_their_input_alone(form, dtype):
    x = np.random.default_rng(0).normal(0, 3, (20, 7)).clip(0).astype(dtype)
    x[3] = 0
    given = form(x.copy())
    found = unit_rows(given)
    assert found.dtype == normalize(x).dtype
    np.testing.assert_allclose(sp.csr_array(found).toarray(), normalize(x), rtol=1e-6)
    np.testing.assert_array_equal(sp.csr_array(given).toarray(), x)


def test_squared_distances_are_scipys_even_far_from_the_origin(form):
    x = (1000 + np.random.default_rng(0).normal(size=(20, 7))).astype(np.float32)
    found = squared_distances(form(x), x[:4])
    np.testing.assert_allclose(found, cdist(x, x[:4], "sqeuclidean"), atol=1e-7)
    assert found.min() >= 0
