"""Backbones, stored features, training and saved models."""
