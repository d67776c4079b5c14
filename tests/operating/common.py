import json
import shutil
import subprocess

from rig.build import BUILD, COMPART, compart, protected
from support.driving import BACKEND, Case

HERE = BUILD / "tests/operating"
GOOD, BAD = HERE / "good.so", HERE / "bad.so"
# It is for zlib 1.2.11, and the system has a later one.
SKIPPED = BUILD / "examples/fix.so"


class Operating(Case):
    def start(self, *variables, mode="fail", prefix=()):
        words = ["env", f"COMPART_ON_VIOLATION={mode}", *variables, *protected(BACKEND, "--control")]
        return self.converse(*prefix, *words, HERE / "service")

    def good_patch_that_needs(self, code):
        """Returns the patch, and the library that is made of that C."""
        needed, source = self.folder / "libneeded.so", self.folder / "needed.c"
        source.write_text(code)
        self.passed("cc", "-shared", "-fPIC", source, "-o", needed)
        patch = shutil.copy(GOOD, self.folder)
        self.passed("patchelf", "--add-needed", needed, patch)
        return patch, needed

    def listed(self, pid):
        return next(each for each in json.loads(compart("ps", "--json"))["processes"] if each["pid"] == pid)

    def begin_trial(self, program, patch, seconds):
        """Returns the command, once the patch is in force."""
        words = [COMPART, "apply", str(program.pid), patch, "--trial", str(seconds)]
        command = self.enterContext(
            subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        self.first_line = command.stdout.readline()
        return command
