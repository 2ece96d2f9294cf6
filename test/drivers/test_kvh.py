import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kvh_frames import FIELD_GAUSS, Unit, frame
from listening import Listener, poll_until
from pydantic import ValidationError

from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.kvh import Kvh, kvh_capture
from reeds_ros.drivers.kvh_settings import KvhSettings
from reeds_ros.drivers.kvh_streams import INVALID_SENSOR
from reeds_ros.errors import UsageError
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors.kvh import BAD_CRC

START_NS = 1_700_000_000 * 10**9
FACTORY = {"gyro": "rad", "accelerometer": "g", "temperature": "C"}
IMU = "/imu/data_raw"


def imu(name="imu", probing=False, **keys):
    settings = KvhSettings(**{"serial": "unused"} | keys)
    return Kvh(name, settings, Listener(), Context(probing=probing))


def fed(frames, rate_hz=1000, **keys):
    driver = imu(**keys)
    for index, data in enumerate(frames):
        driver.feed(data, START_NS + round(index * 1e9 / rate_hz))
    driver.disconnect()
    return driver


def xyz(vector):
    return vector.x, vector.y, vector.z


def numbers(driver):
    return [round(message.angular_velocity.x) for message in driver.sink.messages[IMU]]


def take(driver, count):
    count += len(driver.sink.messages[IMU])
    poll_until(driver, lambda: len(driver.sink.messages[IMU]) >= count)


@pytest.mark.parametrize("layout", "ABC")
@pytest.mark.parametrize(
    ("units", "sent", "degrees"),
    [
        (("rad/s", "g", "C"), (0.5, 1.0), 25),
        (("deg/s", "m/s", "F"), (28.647890, 9.80665 / 962.4), 77),
        (("rad", "ft/s", "C_100"), (0.5 / 962.4, 32.174049 / 962.4), 2500),
        (("deg", "g", "F_100"), (28.647890 / 962.4, 1.0), 7700),
    ],
)
def test_all_units_become_si_and_deltas_use_the_real_period(layout, units, sent, degrees):
    values = (sent[0], -sent[0], 0, 0, -sent[1], sent[1])
    frames = [frame(n, layout, values=values, temperature=degrees) for n in range(200)]
    driver = fed(frames, 962.4, format=layout, units=dict(zip(FACTORY, units, strict=True)))
    messages = driver.sink.messages
    for message in messages[IMU][::199]:
        assert xyz(message.angular_velocity) == pytest.approx((0.5, -0.5, 0), rel=1e-5)
        assert xyz(message.linear_acceleration) == pytest.approx((0, -9.80665, 9.80665), rel=1e-5)
        assert message.orientation_covariance[0] == -1
    assert [each.temperature for each in messages["/imu/temperature"]] == pytest.approx([25] * 50)
    fields_t = [xyz(each.magnetic_field) for each in messages["/imu/mag"]]
    assert fields_t == [pytest.approx(np.multiply(FIELD_GAUSS, 1e-4))] * (50 * (layout == "C"))


@pytest.mark.parametrize("name", ["i", "imu_", "an_imu_with_a_long_name"])
def test_messages_carry_the_devices_frame_and_the_time_before_the_wire(name):
    (message,) = fed([frame(0)], name=name).sink.messages[f"/{name}/data_raw"]
    assert (message.header.frame_id, message.linear_acceleration.z) == (name, 9.80665)
    assert START_NS - nanoseconds(message.header.stamp) == 412_326  # 380 bits at 921600 baud


def test_an_invalid_sensor_is_stored_as_nan_and_shown():
    driver = fed([frame(0), frame(1, status=0x75), frame(2, status=0x37)])
    good, gyro, accelerometer = driver.sink.messages[IMU]
    assert [math.isnan(each) for each in xyz(gyro.angular_velocity)] == [False, True, False]
    assert math.isnan(accelerometer.linear_acceleration.z)
    assert [m.angular_velocity_covariance[0] for m in (good, gyro, accelerometer)] == [0, -1, 0]
    assert [m.linear_acceleration_covariance[0] for m in (good, gyro, accelerometer)] == [0, 0, -1]
    assert (driver.sink.rejected, driver.status()["invalid_samples"]) == ({INVALID_SENSOR: 2}, "2")
    assert driver.warning == "sensors: 2 samples have a sensor marked invalid"


@settings(max_examples=15)
@given(st.sets(st.integers(4, 795), max_size=40), st.integers(0, 300))
def test_lost_and_damaged_frames_are_exact_gaps_on_every_stream(single, long):
    lost = single | set(range(250, 250 + long))
    damaged = {n for n in single if n % 3 == 0}
    frames = [frame(n) if n not in lost else b"" for n in range(800)]
    for n in damaged:
        frames[n] = frame(n)[:9] + b"\xff" + frame(n)[10:]
    driver = fed(frames)
    assert numbers(driver) == sorted(set(range(800)) - lost)
    assert driver.sink.rejected[BAD_CRC] == len(damaged)
    for topic, produced in {IMU: 800, "/imu/temperature": 200, "/imu/mag": 200}.items():
        assert len(driver.sink.messages[topic]) + driver.sink.lost(topic) == produced
    assert not any(gap.estimated for gap in driver.sink.gaps)


def test_a_damaged_last_frame_is_a_gap_once():
    driver = fed([*map(frame, range(300)), frame(300)[:-1] + b"?"])
    assert driver.sink.lost(IMU) == 1
    driver.feed(frame(303), START_NS + 303 * 10**6)
    assert (driver.sink.lost(IMU), numbers(driver)[-1]) == (3, 303)


def test_a_rate_other_than_the_rigs_fails_a_check():
    driver = fed(map(frame, range(1000)), 250)
    assert [check.finding for check in driver.checks()] == ["it sends 250 Hz, not 1000"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"serial": "x", "configure": False}, "needs the key units"),
        ({"serial": "x", "rate_hz": 5000}, "1000 at most"),
        ({"udp": "127.0.0.1:9"}, "configure: false"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        KvhSettings(**keys)


@pytest.mark.parametrize("state", [{}, {"CONFIG": "1"}, {"CONFIG": "1", "typed": b"=ROTF"}])
def test_a_unit_is_set_to_rates_even_if_a_crash_left_it_half_configured(state):
    with Unit(**state) as unit:
        driver = imu(serial=unit.path, probing=True)
        driver.connect()
        poll_until(driver, lambda: driver.sink.messages["/imu/mag"] and list(driver.checks()))
        driver.disconnect()
    assert {message.angular_velocity.z for message in driver.sink.messages[IMU]} == {0.5}
    assert (unit.settings["ROTUNITS"], unit.settings["LINFMT"]) == ("RAD", "ACCEL")
    assert [(check.name, check.fix) for check in driver.checks()] == [("self-test", None)]


def test_a_refused_setting_is_named_and_the_unit_is_left_sending():
    with Unit(refuses="ROTFMT") as unit:
        driver = imu(serial=unit.path)
        with pytest.raises(LinkError, match="refused the command =ROTFMT,RATE"):
            driver.connect()
        assert not driver.sink.messages
        poll_until(driver, lambda: unit.settings["CONFIG"] == "0")
        driver.disconnect()


@pytest.mark.parametrize(("mode", "commands"), [("0", []), ("1", ["=CONFIG,0"])])
def test_without_configure_no_setting_is_touched(mode, commands):
    with Unit(CONFIG=mode) as unit:
        driver = imu(serial=unit.path, configure=False, format="A", units=FACTORY)
        driver.connect()
        take(driver, 500)
        driver.disconnect()
    assert unit.commands == commands
    assert driver.sink.messages[IMU][-1].angular_velocity.z == pytest.approx(0.5, rel=0.1)


def test_through_a_terminal_the_account_holds_over_losses_a_clock_step_and_an_outage(monkeypatch):
    with Unit() as unit:
        driver = imu(serial=unit.path)
        driver.connect()
        take(driver, 1000)
        now = (time.time_ns() - unit.start_ns) // 10**6
        unit.dropped = {now + 100, *range(now + 200, now + 500)}
        take(driver, 1000)
        driver.disconnect()
        time.sleep(0.3)
        driver.connect()
        take(driver, 1000)
        before_step = len(numbers(driver))
        pauses_s = [0.001]

        def stepped_ns():
            if pauses_s:  # the driver is interrupted just as it first reads the new time
                time.sleep(pauses_s.pop())
            return time.time_ns() + 5 * 10**9

        feed_time = type("Time", (), {**vars(time), "time_ns": stepped_ns})
        monkeypatch.setattr("reeds_ros.drivers.kvh.time", feed_time)
        take(driver, 1000)
        driver.disconnect()
    seen = np.array(numbers(driver))
    assert len(seen) + driver.sink.lost(IMU) == seen[-1] - seen[0] + 1
    assert driver.sink.lost(IMU) > 500
    stamps_ns = np.array([nanoseconds(m.header.stamp) for m in driver.sink.messages[IMU]])
    errors_s = (stamps_ns - unit.start_ns - seen * 10**6) / 1e9
    assert (np.diff(stamps_ns) > 0).all()
    assert abs(np.median(errors_s[:before_step])) < 0.02
    assert abs(np.median(errors_s[before_step:]) - 5) < 0.02


class Importing(Listener):
    def declare(self, outputs):
        self.outputs = outputs


def test_the_real_capture_imports_with_the_factorys_units_on_record(captures):
    sink, data = Importing(), (captures / "kvh-1775" / "kvh1750_format_a.bin").read_bytes()
    kvh_capture([(None, data[:50]), (None, data[50:])], "imu", sink, Context(), start_ns=START_NS)
    (message,) = sink.messages[IMU]
    assert message.angular_velocity.x == pytest.approx(-9.719934e-05)
    assert message.linear_acceleration.z == pytest.approx(0.99529767 * 9.80665)
    assert (sink.messages["/imu/temperature"][0].temperature, sink.lost(IMU)) == (29, 1)
    assert sink.clocks[0][1].extras["assumed_gyro_unit"] == "rad"


@pytest.mark.parametrize(("layout", "lost"), [("A", 100), ("B", 700), ("C", 127)])
def test_a_log_with_no_times_is_stamped_by_its_counter(layout, lost):
    sink, kept = Importing(), [*range(5, 400), *range(400 + lost, 1500)]
    data = b"".join(frame(number, layout) for number in kept)
    kvh_capture([(None, data)], "imu", sink, Context(), 500, start_ns=START_NS)
    stamps_ns = [nanoseconds(message.header.stamp) for message in sink.messages[IMU]]
    assert stamps_ns == [START_NS + (number - 5) * 2_000_000 for number in kept]
    assert sink.lost(IMU) == lost


def test_a_capture_at_a_rate_that_the_unit_lacks_is_refused():
    with pytest.raises(UsageError, match="cannot be set to 333 Hz"):
        kvh_capture([], "imu", Importing(), Context(), 333, start_ns=START_NS)
