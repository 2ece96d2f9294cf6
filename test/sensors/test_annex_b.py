import pytest
import videos
from hypothesis import given
from hypothesis import strategies as st

from reeds_ros.sensors.annex_b import FORMATS, START_CODE, Framer, units

# Scaling lists of its own make x264 write them, and the other options change the profile.
_LIST = ",".join(str(10 + 3 * n) for n in range(16))
H264_OPTIONS = [{}, {"preset": "medium", "x264-params": f"scenecut=0:cqm4={_LIST}"}, {"qp": "0"}]


@pytest.fixture(scope="module")
def streams():
    return {name: [bytes(p) for p in videos.coded(videos.encoder(name), 12)] for name in FORMATS}


@pytest.mark.parametrize("video_format", FORMATS)
def test_a_stream_that_carries_its_parameter_sets_is_not_changed(streams, video_format):
    framer = Framer(video_format)
    frames = [framer.take(data) for data in streams[video_format]]
    assert [frame.data for frame in frames] == streams[video_format]
    assert [index for index, frame in enumerate(frames) if frame.key_frame] == [0, 10]
    assert all(frame.has_first_slice and not frame.missing for frame in frames)


@pytest.mark.parametrize("video_format", FORMATS)
def test_each_key_frame_gets_the_parameter_sets_that_came_apart(video_format):
    codec = videos.encoder(video_format, flags="+global_header")
    bare = [bytes(packet) for packet in videos.coded(codec, 12)]
    assert not Framer(video_format).take(bare[10]).key_frame
    framer = Framer(video_format)
    assert framer.take(codec.extradata) is None
    frames = [framer.take(data) for data in bare]
    sent = videos.decoded(video_format, [codec.extradata + bare[0], *bare[1:]])
    assert videos.decoded(video_format, [frame.data for frame in frames[10:]]) == sent[10:]
    assert len(sent) == 12


@pytest.mark.parametrize("options", H264_OPTIONS)
def test_missing_reference_frames_are_counted_across_the_wrap_of_their_number(options):
    framer, packets = Framer("h264"), videos.coded(videos.encoder("h264", g="99", **options), 40)
    kept = [index for index in range(40) if index not in (3, 15, 16, 17)]
    missing = {index: framer.take(bytes(packets[index])).missing for index in kept}
    assert {index: count for index, count in missing.items() if count} == {4: 1, 18: 3}


def test_b_frames_are_not_taken_for_losses():
    options = {"preset": "medium", "tune": "film", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
    framer, packets = Framer("h264"), videos.coded(videos.encoder("h264", g="99", **options), 40)
    assert [packet.pts for packet in packets] != list(range(40))
    assert not any(framer.take(bytes(packet)).missing for packet in packets)


def test_a_frame_without_its_first_slice_is_noticed():
    (packet,) = videos.coded(videos.encoder("h264", slices="2"), 1)
    *sets, _, second = units(bytes(packet))
    frame = Framer("h264").take(b"".join(START_CODE + unit for unit in (*sets, second)))
    assert not frame.has_first_slice


@given(
    st.sampled_from(sorted(FORMATS)),
    st.lists(
        st.tuples(st.integers(0, 11), st.integers(0, 60), st.binary(max_size=9), st.booleans())
    ),
)
def test_no_damage_raises_or_costs_a_picture(streams, video_format, changes):
    framer = Framer(video_format)
    for index, at, patch, is_cut in changes:
        data = streams[video_format][index]
        data = data[:at] + patch + (b"" if is_cut else data[at + len(patch) :])
        if frame := framer.take(data):
            assert set(units(data)) <= set(units(frame.data))
            assert 0 <= frame.missing < 2**16
    assert framer.take(streams[video_format][10]).key_frame
