"""The corpus types: what readers make and models consume."""
