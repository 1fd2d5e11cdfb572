"""NVFlare's file storage, rooted in the server's own kit. Kits name this class by its path."""

from pathlib import Path

from nvflare.app_common.storages.filesystem_storage import FilesystemStorage


class KitStorage(FilesystemStorage):
    """NVFlare wants an absolute root, unknown until the kit reaches its host. The server runs in the kit."""

    def __init__(self, folder: str = ".") -> None:
        super().__init__(root_dir=str(Path(folder).resolve()))
