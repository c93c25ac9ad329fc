"""Convert, quantize, trim, calibrate, verify, compare, release and inspect."""
