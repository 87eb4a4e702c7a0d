"""The ways in: opening a file of any version, getting it ready to trace, and converting it for good.

A file of the current version pays for none of the imports that a migration needs.
"""

from contextlib import suppress
from pathlib import Path

from kdrender.errors import explaining
from kdrender.files import open_regular, real, replacing
from kdrender.kdt.container import VERSION, version_of
from kdrender.migration.older import OlderScene
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene
from kdrender.scene.stored import StoredScene


def is_older(path: Path) -> bool:
    """Tell whether a file says that it is a `.kdt` of an older version."""
    with explaining(path, "read it", "check the path"), open_regular(path) as file:
        version = version_of(file)
    return version is not None and version < VERSION


def open_stored(path: Path) -> StoredScene:
    """Open a file of any version. This migrates nothing."""
    return OlderScene.open(path) if is_older(path) else MappedScene.open(path)


def traceable(scene: StoredScene, options: BuildOptions) -> MappedScene:
    """Return a scene as the kernels can read it: itself, or its migrated copy. `options` describe the machine."""
    if isinstance(scene, MappedScene):
        return scene
    assert isinstance(scene, OlderScene)
    if scene.migrated is None:
        from kdrender.migration.copies import migrated_copy

        scene.migrated = migrated_copy(scene, options)
    return scene.migrated


def convert(source: Path, target: Path, options: BuildOptions) -> MappedScene:
    """Write an older file in the current version, and return the new one.

    The two may have the same name. The older file's migrated copy is then deleted, or it would outlive its original.
    """
    from kdrender.migration.copies import check_room, places_of_copies
    from kdrender.migration.transcoding import Migration

    folder = real(target).parent
    with replacing(target) as file:
        older = OlderScene.open(source)
        orphans = places_of_copies(older, options.tmp_dir) if real(source) == real(target) else set()
        migration = Migration(older, options)
        check_room(older, migration.size, folder, "free some room, or put the output on another disk")
        migration.write(file, folder)
        del older, migration  # which closes the source, since Windows replaces no open file
    for copy in orphans:
        with suppress(OSError):
            copy.unlink()
    converted = MappedScene.open(target)
    converted.integrity.trust()
    return converted
