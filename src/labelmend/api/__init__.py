"""Each verb as one function. Heavy imports wait for the call, so that `--help` is quick."""
