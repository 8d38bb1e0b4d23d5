"""YAML files to validated, frozen objects that remember where each value was written."""
