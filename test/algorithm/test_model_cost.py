"""Counts of PyTorch models, against sums that can be done by hand."""

import pytest
from function_runs import FRAMES, run_of_every_task

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.evaluation import evaluate

torch = pytest.importorskip("torch", reason="PyTorch is optional")

PRESETS = {"source@native": 160 * 120, "80x40@native": 80 * 40}
WEIGHTS = 3 * 3 * 3  # and one bias


def layer():
    return torch.nn.Conv2d(3, 1, 3, padding=1)


def depth(model, image):
    return model(torch.tensor(image).permute(2, 0, 1)[None].float()) * 0 + 12


def closure():
    model, unused = layer(), torch.nn.Linear(99, 99)
    return lambda image: depth(model, image) if unused else None


class Lazy:
    """Its layer runs twice, in half precision. Like a tracker, it keeps the last eight frames."""

    def __init__(self):
        self.model, self.kept = None, []

    def __call__(self, image):
        self.model, self.kept = self.model or layer(), [*self.kept[-7:], image]
        with torch.autocast("cpu", torch.bfloat16):
            return (depth(self.model, image) + depth(self.model, image)) / 2


class Loaded(AlgorithmNode):
    task = "grounding"

    @classmethod
    def load(cls):
        cls.model = layer()

    def __init__(self):
        super().__init__("loaded")
        self.create_loaned_subscription("prompt", self.on_prompt, encoding="rgb8")

    def on_prompt(self, prompt):
        depth(self.model, prompt.frames[0].pixels)


class Strict:
    """Refuses a frame that it has seen."""

    def __init__(self):
        self.model, self.seen = layer(), set()

    def __call__(self, image, stamp_ns):
        if stamp_ns in self.seen:
            raise ValueError("time stood still")
        self.seen.add(stamp_ns)
        return depth(self.model, image)


def declared(image):
    return torch.full(image.shape[:2], 12.0)


declared.declared = {"parameters_m": 5.0}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    models = {"closure": closure(), "lazy": Lazy, "loaded": Loaded, "strict": Strict}
    result = evaluate(
        run_of_every_task(tmp_path_factory.mktemp("counted") / "run"),
        models | {"declared": declared},
        task="monocular_depth",
        presets=PRESETS,
        timeout_s=300,
    )
    return {(row["algorithm"], row["preset"]): row for row in result["results"]}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    ("name", "calls", "precision"),
    [("closure", 1, "fp32"), ("lazy", 2, "bf16"), ("loaded", 1, "fp32")],
)
def test_what_runs_is_counted_at_each_preset(rows, preset, name, calls, precision):
    cost = rows[name, preset]["cost"]
    assert cost["parameters_m"] == pytest.approx((WEIGHTS + 1) / 1e6)
    assert cost["flops_g"] == pytest.approx(calls * 2 * WEIGHTS * PRESETS[preset] / 1e9)
    assert (cost["model_source"], cost["precision"], cost["device"]) == (
        "counted",
        precision,
        "cpu",
    )


def test_tensors_are_answers_and_counting_adds_none(rows):
    for name in ("closure", "lazy", "declared"):
        row = rows[name, "80x40@native"]
        assert (row["frames_answered"], row["metrics"]["absrel"]) == (FRAMES, 0)


def test_with_no_module_the_declared_figures_stand(rows):
    cost = rows["declared", "source@native"]["cost"]
    assert (cost["model_source"], cost["parameters_m"]) == ("declared", 5)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_model_that_fails_the_extra_call_keeps_its_score(rows, preset):
    row = rows["strict", preset]
    assert (row["status"], row["metrics"]["absrel"], row["cost"]["flops_g"]) == ("ok", 0, None)
    assert "time stood still" in row["unscored"]["model"]
