"""Sample inputs, and the comparison that a wheel, an emulator or a device must pass on them."""
