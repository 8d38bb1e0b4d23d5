"""Help around a build: start a project, check the machine, explain messages, describe the formats."""
