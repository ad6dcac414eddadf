"""Finding certificates. Nothing here is trusted: what it writes counts only once `nesalc.audit` has accepted it."""
