"""Stands in for xcodebuild, as far as TensorFlow's session factory goes.

Like Apple's linker, it keeps code that nothing refers to only from archives that the app's target
force-loads. The "app" is those archives, followed by the command line.
"""

import os
import sys
from pathlib import Path

from pbxproj import XcodeProject

if sys.argv[1] == "-version":
    print("Xcode", Path(sys.argv[0]).with_name("version").read_text())
    sys.exit()

options = dict(zip(sys.argv[1:], sys.argv[2:], strict=False))
assert Path(options.get("-workspace") or options["-project"]).is_dir() and Path("Model/model.pb").is_file()
objects = XcodeProject.load("Demo.xcodeproj/project.pbxproj").objects
(settings,) = objects.get_configurations_on_targets(options["-scheme"], options["-configuration"])
flags = [flag.strip('"').replace("$(SRCROOT)", os.getcwd()) for flag in settings.buildSettings.OTHER_LDFLAGS]
forced = [Path(flags[at + 1]).read_text() for at, flag in enumerate(flags) if flag == "-force_load"]
app = Path(options["-derivedDataPath"], "Build/Products/Release-iphoneos/Demo.app")
app.mkdir(parents=True)
(app / "Demo").write_text("".join(forced) + " ".join(sys.argv[1:]))
