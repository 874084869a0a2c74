"""The vectorised elementary functions, against SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from entscene.models import quick


@given(st.floats(-25, 25))
def test_gammaln_is_good_to_ten_digits(log_x):
    with jax.enable_x64(True):
        found = quick.gammaln(jnp.exp(log_x))
    assert float(found) == pytest.approx(special.gammaln(np.exp(log_x)), rel=1e-12, abs=1e-9)


@given(st.floats(-1e30, 1e30) | st.floats(-20, 20), st.floats(-20, 20))
def test_sums_in_logs_are_good_to_seven_places(one, other):
    with jax.enable_x64(True):
        found = quick.logaddexp(jnp.array(one), jnp.array(other)), quick.log_sigmoid(jnp.array(one))
    expected = np.logaddexp(one, other), special.log_expit(one)
    np.testing.assert_allclose(found, expected, rtol=1e-15, atol=3e-7)
