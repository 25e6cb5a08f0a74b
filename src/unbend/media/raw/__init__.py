"""Camera raw files: their structure, metadata and tone curve. Only `codecs/raw.py` imports rawpy."""
