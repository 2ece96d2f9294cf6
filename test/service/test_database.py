import stat

from reeds_ros.service.database import SQLITE_FILE, Database
from reeds_ros.service.settings import Home


def test_a_restored_database_is_closed_to_other_users(tmp_path):
    with Database(Home.open(tmp_path)):
        (tmp_path / SQLITE_FILE).chmod(0o644)
    with Database(Home.open(tmp_path)):
        assert {stat.S_IMODE(each.stat().st_mode) for each in tmp_path.glob("*.sqlite3*")} == {
            0o600
        }
