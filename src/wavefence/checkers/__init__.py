"""One folder for each topic, with its rules, its analysis and its findings."""
