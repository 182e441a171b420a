"""Who may use the review site: accounts, signing in, and limits on guessing."""
