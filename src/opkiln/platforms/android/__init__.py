"""Android: the NDK, what its loader and store demand, the jar, the AAR and the signed demo."""
