"""Tests each op by itself at hard values, since a converter may compute it in another way."""
