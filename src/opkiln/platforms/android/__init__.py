"""What Android adds to the slim driver: the NDK, the jar, the AAR, the demo app and its signature."""
