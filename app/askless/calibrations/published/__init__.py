"""Published item parameters: reading their files, and converting them to options of `irt`."""
