"""The files that describe a build: its report, SBOM, provenance and licences."""
