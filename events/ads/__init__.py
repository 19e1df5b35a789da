"""HTCondor's ads as events. `matchlog.events` does not import this, so ClassAds load only when they are used."""
