"""An NVIDIA GPU as a device."""
