import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import bootstrap

from reeds_ros.scoring.axes import bootstrap as ours
from reeds_ros.scoring.axes.bootstrap import Blocks, margins

FRAMES = 25


def wandering(random, blocks, memory_blocks):
    """Frames of mean 0, whose correlation falls to 1/e over that many blocks."""
    kept = np.exp(-1 / (memory_blocks * FRAMES))
    noise = random.normal(size=blocks * FRAMES + 500)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise)[500:].reshape(blocks, FRAMES)


def blocks_of(values, metric=np.mean, layout=0):
    without = [metric(np.delete(values, n, axis=0)) for n in range(len(values))]
    return Blocks.of(layout, np.ones(len(values)), metric(values), np.array(without))


@pytest.mark.parametrize(
    ("blocks", "memory_blocks", "least"),
    [(20, 0.01, 0.93), (20, 0.25, 0.93), (20, 1, 0.90), (5, 0.25, 0.90), (5, 1, 0.80)],
)
def test_the_interval_holds_the_true_mean_of_frames_that_wander(blocks, memory_blocks, least):
    random, held, held_by_frames, widths, means = np.random.default_rng(0), [], [], [], []
    for _ in range(500):
        values = wandering(random, blocks, memory_blocks)
        below, above = margins(blocks_of(values))
        held.append(-above <= values.mean() <= below)
        held_by_frames.append(abs(values.mean()) <= 1.96 * values.std() / np.sqrt(values.size))
        widths.append(below + above)
        means.append(values.mean())
    excess = np.median(widths) / (2 * 1.96 * np.std(means))
    print(f"held {np.mean(held):.3f}, by frames {np.mean(held_by_frames):.3f}, width {excess:.2f}")
    assert np.mean(held) >= least
    assert excess < 1.5
    assert np.mean(held_by_frames) < 0.6 or memory_blocks < 0.1


@pytest.mark.parametrize("metric", [np.mean, lambda values: np.sqrt(np.mean(values**2))])
def test_before_widening_it_is_scipys_bootstrap_of_the_blocks(metric, monkeypatch):
    monkeypatch.setattr(ours, "_widening", lambda _: 1.0)
    values = 2 + wandering(np.random.default_rng(1), 20, 0.5)
    theirs = bootstrap(
        [np.arange(20)], lambda n: metric(values[n]), n_resamples=4000, method="percentile", rng=0
    ).confidence_interval
    whole = metric(values)
    expected = (whole - theirs.low, theirs.high - whole)
    assert margins(blocks_of(values, metric)) == pytest.approx(expected, rel=0.1)


def test_a_difference_is_paired_only_over_the_same_times():
    values = wandering(np.random.default_rng(2), 20, 0.5)
    one, alone = blocks_of(values), margins(blocks_of(values))
    assert margins(one, blocks_of(values + 1)) == pytest.approx((0, 0), abs=1e-12)
    assert margins(one, blocks_of(values + 1, layout=1)) == pytest.approx([np.hypot(*alone)] * 2)
