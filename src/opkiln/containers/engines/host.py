"""The machine itself, for the one tool that no container can hold: Xcode.

It runs only jobs that name the container HOST, and only when the user asks for `--engine host`. They have no
mounts, and unlike other jobs they have the network, which CocoaPods needs.
"""

import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from opkiln.containers.engines.process import run_process
from opkiln.containers.jobs import ENVIRONMENT, Job, Outcome
from opkiln.errors import MachineError

# Compiler variables such as CC and SDKROOT are left behind; these say where tools, gems and the network are.
_INHERITED = (
    *("PATH", "HOME", "USER", "TMPDIR", "DEVELOPER_DIR", "GEM_HOME", "GEM_PATH", "SSL_CERT_FILE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
# The shell's input closes when opkiln ends, however it ends, and that kills the job's own process group.
_START = ("/bin/sh", "-c", 'exec 3<&0; (cat <&3; kill -9 0) >/dev/null 2>&1 & "$@" </dev/null 3<&-', "job")
_INSTALL = {"pod": "install CocoaPods: `brew install cocoapods`"}


class Host:
    name = "host"

    def probe(self) -> None:
        if not shutil.which("xcodebuild"):
            system = platform.system().replace("Darwin", "macOS")
            raise MachineError(
                f"the host engine needs a Mac with Xcode, and this {system} machine has no xcodebuild",
                mend="install Xcode, or leave out --engine host to get the project without compiling it",
            )

    def run(self, job: Job, on_line: Callable[[str], None]) -> Outcome:
        if not shutil.which(job.argv[0]):
            raise MachineError(
                f"{job.argv[0]} is not on PATH", mend=_INSTALL.get(job.argv[0], "install Xcode")
            )
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # ZERO_AR_DATE keeps the clock out of Apple's archives. CocoaPods insists on a UTF-8 locale.
        env = ENVIRONMENT | inherited | {"LANG": "en_US.UTF-8", "ZERO_AR_DATE": "1"} | dict(job.env)
        return run_process([*_START, *job.argv], job, on_line, env=env, cwd=Path(job.cwd), lifeline=True)
