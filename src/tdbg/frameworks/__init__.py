"""Adapters. Only the folder of a framework imports that framework."""
