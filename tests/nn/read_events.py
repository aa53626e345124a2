"""Prints the scalars that TensorBoard's own reader finds in a folder. Usage: read_events.py FOLDER"""

import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

events = EventAccumulator(sys.argv[1]).Reload()
for tag in sorted(events.PluginTagToContent("scalars")):
    print(tag, *(f"{event.step}:{make_ndarray(event.tensor_proto)}" for event in events.Tensors(tag)))
