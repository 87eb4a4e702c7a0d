"""An older file is migrated when it is first traced: once, into a private cache that has a cap."""

import errno
import json
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.commands import refused, run, run_script
from support.older import EVERYTHING, OLDER_TREES, OLDEST, copied
from support.spying import counting

import kdrender
from kdrender import files
from kdrender.migration import copies
from kdrender.migration.transcoding import Migration

RENDER = ("render", "old.kdt", "--resolution", 8, "--spp", 1, "-o", "a.png")
RAY = (0, 0, 9), (0, 0, -1)


@pytest.fixture(autouse=True)
def migrations(in_a_fresh_folder, monkeypatch):
    """Give a test an empty cache and old.kdt, and return a list that grows with each migration."""
    monkeypatch.setenv("KDRENDER_MIGRATION_DIR", str(Path("cache").absolute()))
    copied()
    return counting(monkeypatch, Migration, "write")


def kept(parent="cache"):
    return sorted(Path(parent).glob("kdrender-migrated*/*"))


def query(path="old.kdt"):
    assert kdrender.open(path).occluded(*RAY)


def test_opening_and_inspecting_migrate_nothing(migrations):
    for path in OLDER_TREES:
        older = kdrender.open(path)
        facts = json.loads(run("inspect", path, "--json", "--verify", "--dump", 9, "--cells", "a.ply").stdout)
        assert facts.items() > older.describe().items() and older.objects
        assert facts["format_version"] < 3 and facts["bytes"] == path.stat().st_size and len(facts["dump"]) == 9
        assert "triangles, indices at" in run("inspect", path, "--dump", 999).stdout
    assert not migrations and not Path("cache").exists()
    assert "hits face" in run("inspect", "old.kdt", "--ray", "0,0,9,0,0,-1").stdout


def test_the_first_render_migrates_and_says_how_to_do_it_for_good(migrations):
    assert "`kdrender build old.kdt -o new.kdt`" in run(*RENDER).stderr
    assert "migrat" not in run(*RENDER).stderr
    query(copied(name="renamed.kdt"))
    (copy,) = kept()
    assert len(migrations) == 1 and Path("old.kdt").read_bytes() == EVERYTHING.read_bytes()
    assert stat.S_IMODE(copy.parent.stat().st_mode) == 0o700
    assert kdrender.open(OLDEST)._mapped.name == str(OLDEST)


def test_a_batch_gives_one_notice_for_all_its_older_files():
    said = run("render", "old.kdt", copied(name="same.kdt"), "--resolution", 8, "--spp", 1, "-j1").stderr
    assert "old.kdt and 1 more have an older format" in said and len(kept()) == 1


def test_other_content_under_the_same_name_gets_its_own_copy():
    query()
    copied(OLDEST)
    assert kdrender.open("old.kdt")._mapped.digest == kdrender.open(OLDEST)._stored.digest
    assert len(kept()) == 2


def test_tmp_dir_takes_the_copy_whatever_its_size(migrations, monkeypatch):
    monkeypatch.setattr(copies, "MOST_BYTES", 1000)
    refused(*RENDER, naming=["old.kdt", "KiB", "at most 1000 B", "--tmp-dir", "kdrender build"])
    refused(*RENDER, "--tmp-dir", "scratch", naming=["scratch"])
    Path("scratch").mkdir()
    for source in ("old.kdt", kdrender.open("old.kdt")):
        kdrender.render(source, resolution=8, spp=1, tmp_dir="scratch")
    assert len(migrations) == len(kept("scratch")) == 1 and not kept()


def test_too_little_room_or_memory_is_refused_first(migrations, monkeypatch):
    refused(*RENDER, "--max-memory", "10M", naming=["old.kdt", "--max-memory 320M"])
    usage = shutil.disk_usage(".")._replace(free=5000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for words in (RENDER, ("build", "old.kdt")):
        refused(*words, naming=["old.kdt", "takes about", "KiB of disk", "4.9 KiB is free"])
    assert not migrations and not kept()


def test_the_copy_that_was_used_longest_ago_makes_room(monkeypatch):
    query()
    (used,) = kept()
    unused, newer = used.with_stem("unused"), used.with_stem("newer")
    for age, path in enumerate((used, unused, newer), 1):
        os.close(os.open(path, os.O_CREAT))
        os.utime(path, (age, age))
    for path in (unused, newer):
        os.truncate(path, 1 << 20)
    query()
    monkeypatch.setattr(copies, "MOST_BYTES", 2 << 20)
    query(OLDEST)
    assert len(kept()) == 3 and used.exists() and newer.exists()


def test_converting_a_file_in_place_deletes_its_copy():
    query()
    run("build", "old.kdt", "-o", "new.kdt")
    assert len(kept()) == 1
    run("build", "old.kdt")
    assert not kept()


def test_a_damaged_copy_is_made_again(migrations):
    query()
    (copy,) = kept()
    sound = copy.read_bytes()
    copy.write_bytes(sound[:99] + b"?" + sound[100:])
    query()
    assert len(migrations) == 2 and copy.read_bytes() == sound


def test_one_waits_while_another_migrates(migrations, monkeypatch):
    is_waiting = threading.Event()
    write = Migration.write
    monkeypatch.setattr(copies, "_notify", lambda message: "waiting" in message and is_waiting.set())
    monkeypatch.setattr(Migration, "write", lambda *arguments: is_waiting.wait(60) and write(*arguments))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(query, ["old.kdt"] * 2))
    assert is_waiting.is_set() and len(migrations) == len(kept()) == 1


def test_what_a_killed_migration_leaves_is_cleared_away():
    status, _, _ = run_script("""
import os, kdrender, kdrender.kdt.container
kdrender.kdt.container.Writer.finish = lambda _: os.kill(os.getpid(), 9)
kdrender.open("old.kdt").occluded((0, 0, 9), (0, 0, -1))
""")
    assert status == -9 and sorted(path.suffix for path in kept()) == [".lock", ".part"]
    query()
    assert [path.suffix for path in kept()] == [".migrated"]


def test_a_disk_with_no_locks_still_keeps_the_copy(monkeypatch):
    monkeypatch.setattr(files, "try_lock", lambda _: None)
    query()
    assert len(kept()) == 1


def test_a_full_disk_leaves_no_part_of_a_copy(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("kdrender.kdt.container.Writer.finish", fail)
    refused(*RENDER, naming=["old.kdt", "No space left", "--tmp-dir"])
    assert not kept()


@pytest.mark.parametrize("fault", ["cannot be made", "read-only", "open to others"])
def test_with_no_private_folder_the_copy_lasts_for_one_run(fault, monkeypatch):
    folder = Path(f"cache/kdrender-migrated-{os.geteuid()}")
    if fault == "cannot be made":
        Path("cache").touch()
    else:
        folder.mkdir(parents=True)
        folder.chmod(0o500 if fault == "read-only" else 0o755)
    if fault == "read-only":
        monkeypatch.setattr(os, "access", lambda path, _: Path(path) != folder.absolute())  # root may write anywhere
    assert "lost after this run" in run(*RENDER).stderr
    assert not kept()


def test_a_file_that_is_cut_short_before_its_first_query_is_reported():
    older = kdrender.open("old.kdt")
    os.truncate("old.kdt", 100)
    with pytest.raises(kdrender.KdrenderError, match="cut short"):
        older.occluded(*RAY)
