"""Measuring an OpenCL device, and predicting a kernel's time from its source.

Only ``worker.py`` needs an OpenCL driver. Analysis and prediction run nothing on a device.
"""
