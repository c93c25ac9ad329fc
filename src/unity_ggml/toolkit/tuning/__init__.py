"""`quantize --tune`. Only `request.py` may be imported without PyTorch."""
