"""Finds, geotags and publishes the abnormal plants that a camera cart drives over."""
