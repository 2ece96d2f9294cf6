from submitted import HONEST, tar_of

from reeds_ros.log.files import sync_disk
from reeds_ros.sandbox.limits import Limits
from reeds_ros.submission import store as stores


def test_an_unpacked_build_is_on_the_disk_before_it_takes_its_name(tmp_path, monkeypatch):
    store, synced = stores.Store(tmp_path), []

    def noting(folder):
        synced.append((folder.name.startswith("."), {path.name for path in folder.iterdir()}))
        sync_disk(folder)

    monkeypatch.setattr(stores, "sync_disk", noting)
    with store.arriving() as path:
        path.write_bytes(tar_of(HONEST))
        sha256 = store.take(path)
    assert (store.tree(sha256, Limits()) / "harbour.py").read_text() == HONEST["harbour.py"]
    assert synced == [(True, HONEST.keys())]
