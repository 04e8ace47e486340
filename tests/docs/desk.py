"""A reader's machine: a home with Weft installed in ~/weft, and a folder for each page."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from pages import ROOT, Missing, Wrong

PROPS = Path(__file__).resolve().parent / "props"
SECONDS = 120


class Desk:
    def __init__(self, build, home):
        self.build, self.home, self.usages = build, home, {}
        prefix = home / "weft"
        self.include = f"-I{prefix}/include"
        self.python = shutil.which(os.environ.get("DOCS_PYTHON", "python3"))
        path = [prefix / "bin", *([Path(self.python).parent] if self.python else [])]
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": ":".join([*map(str, path), os.environ["PATH"]]),
            "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
            "LD_LIBRARY_PATH": str(prefix / "lib"),
            "CMAKE_PREFIX_PATH": str(prefix),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
        }
        self.run(home, ["cmake", "--install", build, "--prefix", prefix])
        # Not by importing it: a package that is there and broken must fail, and not be skipped.
        find = "import importlib.metadata as found; found.version('weft')"
        self.has_package = bool(self.python) and self.works([self.python, "-c", find])

    def folder(self, name):
        """It passes for a checkout that has been built, and has the programs that pages name."""
        folder = Path(tempfile.mkdtemp(prefix=name, dir=self.home))
        shutil.copytree(PROPS, folder, dirs_exist_ok=True)
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "build/test").mkdir(parents=True)
        for link in "build/release", "build/test/gcc":
            (folder / link).symlink_to(self.build)
        for link in "tests", "bench":
            (folder / link).symlink_to(ROOT / link)
        for program, example in ("solver", "ring"), ("heat", "heat"):
            shutil.copy(self.build / "examples" / example, folder / program)
        # The real Makefile, on the finished build, which saves making another.
        inner = shlex.join(["-C", str(ROOT), f"RELEASE={self.build}"])
        (folder / "Makefile").write_text(f"install:\n\t@$(MAKE) {inner} $@\n")
        return folder

    def run(self, folder, command, status=0, **variables):
        """Gives all that the command printed. It must end with `status`."""
        if not shutil.which(str(command[0]), path=self.environment["PATH"]):
            raise Missing(f"there is no {command[0]}")
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                ending = process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                ending = f"no end in {SECONDS} s"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            log.seek(0)
            output = log.read()
        if ending != status:
            raise Wrong(f"{Path(command[0]).name} gave {ending}, not {status}\n{output[-3000:]}")
        return output

    def works(self, command):
        try:
            self.run(self.home, command)
        except (Wrong, Missing):
            return False
        return True

    def need_package(self):
        if not self.has_package:
            raise Missing("the Python package is not installed; run make test-python")

    def usage(self, subcommand):
        """The help of `weft SUBCOMMAND`, or None if there is no such thing."""
        if subcommand not in self.usages:
            try:
                text = self.run(self.home, ["weft", *subcommand.split(), "--help"])
            except Wrong:
                text = None
            self.usages[subcommand] = text
        return self.usages[subcommand]
