"""Each feature through each interface, at three sizes."""
