"""Fixes from gpsd, GPMF, EXIF, NMEA, GPX and CSV, and the track between them."""
