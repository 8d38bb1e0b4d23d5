"""What a release can run on a platform, and why it would refuse a node."""
