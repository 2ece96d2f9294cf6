"""What an algorithm may declare."""

import math

import numpy as np
import pytest

from reeds_ros.errors import UsageError
from reeds_ros.tasks import Model
from reeds_ros.tasks.declared import split_declared


def test_costs_go_to_the_model_and_the_rest_to_the_options():
    declared = {"parameters_m": np.float32(2.5), "flops_g": None, "depth": "relative"}
    assert split_declared(declared) == (Model("declared", 2.5), {"depth": "relative"})
    assert split_declared({}) == (None, {})


@pytest.mark.parametrize(
    "declared",
    [
        ["flops_g"],
        {"flops_g": math.nan},
        {"flops_g": True},
        {"parameters_m": 10**400},
        {"precision": 16},
        {"depth": ["relative"]},
        {"depth": "x" * 101},
        {"a\nb": 1},
        dict.fromkeys(map(str, range(33)), 1),
    ],
)
def test_what_is_declared_is_bounded(declared):
    with pytest.raises(UsageError, match="declared"):
        split_declared(declared)
