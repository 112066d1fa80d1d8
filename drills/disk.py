"""A small disk that can be made full. Mounting it takes root."""

import shutil
import subprocess
from contextlib import AbstractContextManager

SIZE = 512 << 20  # a peer keeps 128 MiB free, and tmpfs takes memory only for what is used


class Disk(AbstractContextManager):
    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        self.folder.mkdir(parents=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "drill", self.folder], check=True
        )
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    def fill(self):
        """Shrink it to what it holds. That fails if a file has just grown, so it tries again."""
        for _ in range(20):
            if self._resize(shutil.disk_usage(self.folder).used).returncode == 0:
                return
        raise AssertionError(f"cannot fill {self.folder}")

    def free(self):
        self._resize(SIZE).check_returncode()

    def _resize(self, size):
        command = ["mount", "-o", f"remount,size={size}", self.folder]
        return subprocess.run(command, capture_output=True)
