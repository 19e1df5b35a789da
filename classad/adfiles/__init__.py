"""Files of ads in every form that HTCondor's tools print, recognised by their content."""

from matchlog.classad.adfiles.buffer import PlacedAd
from matchlog.classad.adfiles.detect import Form, read_ads, recognise, stream_ads
from matchlog.classad.adfiles.userprio import is_userprio_table, read_userprio

__all__ = ["Form", "PlacedAd", "is_userprio_table", "read_ads", "read_userprio", "recognise", "stream_ads"]
