"""Rings with exact evidence, made from ordinary photos with annotations in COCO's format."""
