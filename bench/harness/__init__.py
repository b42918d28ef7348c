"""The parts of bench/run: what is run, how it is measured, and how the results are shown."""
