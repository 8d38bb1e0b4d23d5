"""Apple's platforms: the Xcode project, and the tools that exist only on a Mac."""
