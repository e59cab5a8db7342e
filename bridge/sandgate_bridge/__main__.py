"""Runs the relay on standard input and output."""

import sys

from sandgate_bridge.relay import Relay
from sandgate_bridge.settings import Settings
from sandgate_bridge.streams import StandardStreams

Relay(Settings.parse(sys.argv[1])).serve(StandardStreams())
