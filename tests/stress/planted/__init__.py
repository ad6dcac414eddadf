"""Large random networks, each with a property that one known input breaks by a hair. No proof may be found."""
